"""Check every load and store of an interpreted kernel against its tensor's bounds.

Each pointer argument gets its own number, or tag, in the unused top bits of its address. Pointer arithmetic keeps the
tag, so every address shows which tensor it belongs to, even when the address is far out of bounds.
"""

import linecache
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import triton
from torch import Tensor
from triton.runtime.interpreter import TensorHandle, _LangPatchScope
from triton.runtime.interpreter import interpreter_builder as builder
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.dispatch import by_device, can_interpret, is_intercepted, launching_with, on_cpu
from hw_kernels.cpu.interpreter import interpret

TAG_SHIFT = 52
LIBRARIES = (str(Path(triton.__file__).parent), str(Path(__file__).parent))


class KernelBug(Exception):
    """An out-of-bounds access, or a data race."""

    def __init__(
        self, kind: Literal["load", "store", "race"], what: str, unmasked: bool = False, contiguous: bool = False
    ) -> None:
        self.kind, self.program = kind, program_id(builder.grid_idx)
        self.unmasked = unmasked  # if true, the bad lanes are at the end of a block, and no mask covers them
        self.contiguous = contiguous  # if true, the tensor that was overrun is contiguous
        super().__init__(f"{kernel_line()}: program {self.program} {what}")


def program_id(index: Sequence[Any]) -> str:
    """A program id as text, without the axes that the grid does not use."""
    axes = max((axis + 1 for axis, size in enumerate(builder.grid_dim) if size > 1), default=1)
    return str(tuple(map(int, index[:axes]))) if axes > 1 else str(index[0])


def kernel_line() -> str:
    """The line of the kernel that is running now."""
    frame = sys._getframe()
    while frame.f_back and frame.f_code.co_filename.startswith(LIBRARIES):
        frame = frame.f_back
    file, number = frame.f_code.co_filename, frame.f_lineno
    return f"{Path(file).name}:{number}, `{linecache.getline(file, number).strip()}`"


class Argument:
    """A tensor, as the range of elements that a kernel may touch."""

    def __init__(self, name: str, tensor: Tensor, tag: int) -> None:
        self.name, self.tensor, self.address = name, tensor, tensor.data_ptr() + tag
        last = sum((size - 1) * stride for size, stride in zip(tensor.shape, tensor.stride(), strict=True))
        self.span = last + 1 if tensor.numel() else 0

    def outside(self, offsets: np.ndarray) -> np.ndarray:
        return (offsets < 0) | (offsets >= self.span)

    def describe(self) -> str:
        shape = f"shape {list(self.tensor.shape)}"
        return shape if self.tensor.is_contiguous() else f"{shape} and strides {list(self.tensor.stride())}"


class BoundsCheck:
    """A way to launch kernels that stops an access out of bounds, which would otherwise crash Python."""

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
        if not (on_cpu(*args, *kwargs.values()) and can_interpret(kernel)):
            return by_device(kernel, *args, **kwargs)
        self.arguments: list[Argument] = []
        with self._hooked():
            return interpret(kernel, *args, _tag=self._tag, **kwargs)

    def new_argument(self, name: str, tensor: Tensor, tag: int) -> Argument:
        return Argument(name, tensor, tag)

    def touched(self, kind: str, argument: Any, offsets: np.ndarray, values: np.ndarray | None) -> None:
        """Called for each access that is in bounds; `kind` is "load", "store" or "atomic"."""

    def hooks(self) -> dict[str, Callable[..., Any]]:
        """Map each interpreter method's name to a hook. A hook receives the original method, and then its arguments."""
        return {
            "create_load": self._without_mask,
            "create_store": self._without_mask,
            "create_masked_load": lambda load, ptrs, mask, *rest, **options: load(
                self._check("load", ptrs, mask), mask, *rest, **options
            ),
            "create_masked_store": lambda store, ptrs, value, mask, *rest: store(
                self._check("store", ptrs, mask, value), value, mask, *rest
            ),
            "create_atomic_rmw": lambda update, how, ptrs, value, mask, *rest: update(
                how, self._check("atomic", ptrs, mask), value, mask, *rest
            ),
            "create_atomic_cas": lambda swap, ptrs, *rest: swap(self._check("atomic", ptrs, mask=None), *rest),
        }

    @contextmanager
    def _hooked(self) -> Iterator[None]:
        scope, self._has_mask = _LangPatchScope(), True
        for name, hook in self.hooks().items():
            scope.set_attr(builder, name, partial(hook, getattr(builder, name)))
        try:
            yield
        finally:
            scope.restore()

    def _tag(self, name: str, tensor: Tensor) -> int:
        tag = (len(self.arguments) + 1) << TAG_SHIFT
        self.arguments.append(self.new_argument(name, tensor, tag))
        return tag

    def _without_mask(self, access: Callable[..., Any], *args: Any) -> Any:
        """For an access without a mask, the interpreter creates its own mask and calls the masked method."""
        self._has_mask = False
        try:
            return access(*args)
        finally:
            self._has_mask = True

    def _check(self, kind: str, ptrs: TensorHandle, mask: Any, value: TensorHandle | None = None) -> TensorHandle:
        """Check that every lane that is not masked off is in bounds. Return the same pointers without their tags."""
        lanes = np.broadcast_to(
            True if mask is None else mask.data if isinstance(mask, TensorHandle) else mask, ptrs.data.shape
        )
        self.lanes = lanes = lanes.astype(bool, copy=False)
        addresses = ptrs.data[lanes].view(np.int64)
        values = None if value is None else np.broadcast_to(value.data, lanes.shape)[lanes]
        tags = addresses >> TAG_SHIFT
        one_tensor = not tags.size or tags.min() == tags.max()
        for tag in tags[:1] if one_tensor else np.unique(tags):
            fault: Literal["load", "store"] = "load" if kind == "load" else "store"
            verb = "reads" if kind == "load" else "writes"
            if not 1 <= tag <= len(self.arguments):
                raise KernelBug(
                    fault, f"{verb} out of bounds, at an address that is not near any of the kernel's tensors"
                )
            argument, own = self.arguments[tag - 1], slice(None) if one_tensor else tags == tag
            offsets = (addresses[own] - argument.address) // argument.tensor.itemsize
            if (outside := argument.outside(offsets)).any():
                wrong = np.zeros(lanes.shape, bool)
                wrong.flat[np.flatnonzero(lanes)[own]] = outside
                offset, unmasked = int(offsets[outside][0]), self._is_unmasked_tail(lanes, wrong)
                where = f"offset {offset} of {argument.name}, which has {argument.describe()}"
                raise KernelBug(fault, f"{verb} out of bounds, at {where}", unmasked, argument.tensor.is_contiguous())
            self.touched(kind, argument, offsets, None if values is None else values[own])
        return TensorHandle(ptrs.data & np.uint64((1 << TAG_SHIFT) - 1), ptrs.dtype)

    def _is_unmasked_tail(self, lanes: np.ndarray, wrong: np.ndarray) -> bool:
        """Whether some axis of the block starts inside the tensor, runs out of it, and is ignored by the mask.

        A mask that ignores an axis was broadcast along it, and so has a stride of 0 there.
        """
        return any(
            (not self._has_mask or lanes.strides[axis] == 0) and (wrong.take(-1, axis) & ~wrong.take(0, axis)).any()
            for axis in range(lanes.ndim)
        )


def in_bounds() -> AbstractContextManager[None]:
    """Check the bounds of interpreted launches, unless other code is already intercepting the launches."""
    return nullcontext() if is_intercepted() else launching_with(BoundsCheck())
