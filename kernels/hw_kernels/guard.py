"""Keep a student's op from spoiling the weights, which the models of all plans share.

The weights that a call is given are copied before it, and compared after it. The built-in backends have no guard.
"""

from collections.abc import Callable
from inspect import signature
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import torch
from torch import Tensor
from torch.utils._python_dispatch import _disable_current_modes

from hw_kernels.errors import KernelError
from hw_kernels.storage import storage_of
from scratch_reference import OPS, Op

_protected = WeakValueDictionary[int, Tensor]()  # by storage, so that a view of a weight leads to the weight


def protected(weight: Tensor) -> Tensor:
    """Mark a tensor as one that no op may write to."""
    _protected[storage_of(weight)] = weight
    return weight


def guarded(op: Op, file: Path, scope: str) -> Op:
    """The op, but a call that changes a weight, or that returns nothing, is an error that names the file."""
    reference, passed = signature(OPS[file.stem]), set[object]()

    def call(*args: Any, **kwargs: Any) -> Any:
        given = dict(zip(reference.parameters, args, strict=False)) | kwargs
        tensors = {name: x for name, x in given.items() if isinstance(x, Tensor)}
        weights = {name: weight for name, x in tensors.items() if (weight := _protected.get(storage_of(x))) is not None}

        # A GPU's runs are timed. So there, only the first call of each kind is checked, and none while it is traced.
        kind = (*map(id, weights.values()), *(x.shape for x in tensors.values()))
        is_timed = any(x.is_cuda for x in weights.values()) and (kind in passed or torch.autograd._profiler_enabled())
        restore = saved({} if is_timed else weights)
        try:
            result = op(*args, **kwargs)
        finally:
            changed = restore()
        if changed:
            raise KernelError(
                f"{file}: {file.stem} in {scope} writes to its input `{changed[0]}`. That is a weight of the model, "
                "so its values were put back. Store the result in a new tensor."
            )
        if result is None and reference.return_annotation is not None:
            raise KernelError(f"{file}: {file.stem} returns nothing. End it with `return` and the tensor that it made.")
        passed.add(kind)
        return result

    return call


def saved(weights: dict[str, Tensor]) -> Callable[[], list[str]]:
    """Copy the weights. The returned function puts back those that have changed, and gives their names."""
    if not weights:
        return list
    with _disable_current_modes():  # or a comparison would count these copies as the op's own work
        now = {name: weight.view(torch.uint8) for name, weight in weights.items()}  # as bytes, a NaN equals itself
        before = {name: x.clone() for name, x in now.items()}

    def restore() -> list[str]:
        with _disable_current_modes():
            changed = [name for name in now if not now[name].equal(before[name])]
            for name in changed:
                now[name].copy_(before[name])
        return changed

    return restore
