"""PyTorch's own kernels, such as a launcher's `torch.zeros` or the whole of a reference.

Their code cannot be traced. So each is taken to be a good kernel, whose time follows from its bytes and FLOPs.
"""

import math
from collections.abc import Callable, Iterator
from typing import Any

import torch
from torch import Tensor
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves, tree_map

LARGE = 2**21  # elements. A float op on more than this is not computed, because only its shapes matter.
PRODUCTS = ("mm", "linear", "matmul", "einsum", "attention", "conv")  # parts of names. These are never computed.
GATHERS = {"index", "index_select", "embedding", "gather", "take_along_dim"}
SCATTERS = {"index_put_", "_index_put_impl_", "index_copy_", "index_add_", "scatter_", "scatter_add_"}
OVERWRITES = {"copy_", "zero_", "fill_"}
SHAPE_ONLY = {"zeros_like", "ones_like", "full_like", "new_zeros", "new_ones", "new_full"}

Note = Callable[[str, float, float, torch.dtype], None]  # an op's name, bytes, FLOPs and operand type


def tensors_in(*values: Any) -> list[Tensor]:
    return [leaf for leaf in tree_leaves(values) if isinstance(leaf, Tensor)]


def is_large(x: Tensor) -> bool:
    return x.is_floating_point() and x.numel() > LARGE


def distinct_bytes(x: Tensor) -> int:
    """An axis that was expanded has a stride of 0, and takes no more memory."""
    return x[tuple(slice(None if stride else 1) for stride in x.stride())].nbytes


def stand_in(like: Tensor) -> Tensor:
    """A tensor that no kernel has written. It holds random floats, so that a router still picks different experts."""
    if not like.is_floating_point():
        return like.zero_()
    if like.numel() <= LARGE:
        like.copy_(torch.randn(like.shape, generator=torch.Generator().manual_seed(like.numel())))
    return like


def flops_of(name: str, inputs: list[Tensor], outputs: list[Tensor]) -> float:
    """Only products count. Each of their outputs is a sum over one axis."""
    if not any(word in name for word in PRODUCTS):
        return 0
    if "attention" in name:
        queries, keys, values = inputs[:3]
        length = keys.shape[-2] if keys.ndim == 4 else len(keys) / len(queries)  # else the sequences are packed
        return 2 * queries[..., 0].numel() * length * (keys.shape[-1] + values.shape[-1])
    if "conv" in name:
        return 2 * outputs[0].numel() * inputs[1][0].numel()
    if "einsum" in name:  # every axis is in two of the three tensors
        return 2 * math.sqrt(math.prod(x.numel() for x in (*inputs, *outputs)))
    return 2 * outputs[0].numel() * inputs[name.startswith(("add", "badd"))].shape[-1]


def on_meta(value: Any) -> Any:
    if isinstance(value, Tensor):
        return torch.empty_strided(value.shape, value.stride(), dtype=value.dtype, device="meta")
    return torch.device("meta") if isinstance(value, torch.device) else value


def storages(tensors: list[Tensor]) -> Iterator[torch.UntypedStorage]:
    return (x.untyped_storage() for x in tensors)


class PyTorchKernels(TorchDispatchMode):
    """Tells `note` of each PyTorch call that would launch a kernel. `before` sees the call's tensors first."""

    def __init__(self, note: Note, before: Callable[[list[Tensor]], None]) -> None:
        super().__init__()
        self.note, self.before = note, before

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs, name = kwargs or {}, op.overloadpacket.__name__
        inputs = tensors_in(args, kwargs)
        if "empty" in name:
            made = op(*args, **kwargs)
            return made if made.is_meta else stand_in(made)
        if any(x.is_meta for x in inputs):
            return op(*args, **kwargs)

        self.before(inputs)
        in_place, flops = op._schema.is_mutable, 0.0
        skipped = any(word in name for word in PRODUCTS) or any(map(is_large, inputs))
        if skipped:
            meta_args, meta_kwargs = tree_map(on_meta, (args, kwargs))
            shapes = op(*meta_args, **meta_kwargs)
            flops = flops_of(name, inputs, tensors_in(shapes))
            skipped = in_place or not self._is_view(tensors_in(shapes), tensors_in(meta_args))
        if not skipped:
            result = op(*args, **kwargs)
        elif in_place:
            result = kwargs.get("out", args[0])
        else:
            result = tree_map(
                lambda x: stand_in(torch.empty_like(x, device="cpu")) if torch.is_tensor(x) else x, shapes
            )

        outputs = tensors_in(result)
        if outputs and (in_place or not self._is_view(outputs, inputs)):
            self.note(name, self._bytes(name, inputs, outputs), flops, (inputs or outputs)[0].dtype)
        return result

    @staticmethod
    def _is_view(outputs: list[Tensor], inputs: list[Tensor]) -> bool:
        return all(any(storage is other for other in storages(inputs)) for storage in storages(outputs))

    @staticmethod
    def _bytes(name: str, inputs: list[Tensor], outputs: list[Tensor]) -> float:
        if name in GATHERS:
            moved = outputs * 2
        elif name in SCATTERS:
            moved = inputs[1:] * 2
        elif name == "_grouped_mm":  # an expert that has no rows is not read
            rows, experts, ends = inputs[:3]
            moved = [rows, experts[: int(ends.diff(prepend=ends.new_zeros(1)).count_nonzero())], *outputs]
        else:
            moved = outputs + ([] if name in SHAPE_ONLY else inputs[name in OVERWRITES :])
        return sum(map(distinct_bytes, moved))
