"""Find data races, unwritten outputs and lost precision, and count the bytes that a kernel moves.

Every element of memory has a shadow. The shadow records which program of this launch last wrote the element, and which
programs have read it.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import torch
import triton.language as tl
from torch import Tensor
from triton.runtime.interpreter import TensorHandle
from triton.runtime.interpreter import interpreter_builder as builder
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.bounds import Argument, BoundsCheck, KernelBug, kernel_line, program_id
from hw_kernels.cpu.numerics import encode
from hw_kernels.storage import storage_of

NOBODY, SEVERAL = -1, -2


class Shadow:
    """The shadow of one storage. All views of the storage share it, so a data race between two views is found too."""

    def __init__(self, tensor: Tensor) -> None:
        self.tensor = tensor  # keep a reference, so that the tensor's address is not reused
        self.values = (
            torch.empty(0, dtype=torch.uint8).set_(tensor.untyped_storage()).numpy().view(f"u{tensor.itemsize}")
        )
        self.written = np.zeros(len(self.values), bool)
        self.new_launch()

    def new_launch(self) -> None:
        self.writer, self.reader = (np.full(len(self.values), NOBODY, np.int32) for _ in range(2))


class View(Argument):
    """The gaps between a strided tensor's rows are out of its bounds too."""

    def __init__(self, name: str, tensor: Tensor, tag: int, shadow: Shadow) -> None:
        super().__init__(name, tensor, tag)
        self.shadow, self.inside = shadow, np.zeros(max(self.span, 1), bool)
        np.lib.stride_tricks.as_strided(self.inside, tensor.shape, tensor.stride())[...] = True

    def outside(self, offsets: np.ndarray) -> np.ndarray:
        return super().outside(offsets) | ~self.inside.take(offsets, mode="clip")


@dataclass
class Evidence:
    """Observations from a run that may explain a wrong result. Each string is a line of the kernel."""

    bytes_moved: int = 0
    blocks: list[int] = field(default_factory=list)  # the lengths given to tl.arange
    empty_grid: bool = False
    any_store: bool = False
    same_addresses: bool = False  # two programs that differ in only one id stored to the same elements
    load_without_other: str | None = None
    narrowing: str | None = None  # an fp32 value was rounded to 16 bits
    narrow_sum: str | None = None  # 16-bit values were added


def distinct(values: np.ndarray) -> int:
    """Count the different values. A block's addresses are mostly in order, so a stable sort is fast."""
    return 1 + int(np.count_nonzero(np.diff(np.sort(values, kind="stable"))))


class TooManyAccesses(BaseException):
    """This is not an `Exception`, so that the student's `except Exception` handlers do not catch it."""


class Sanitizer(BoundsCheck):
    """With `poison`, masked-off lanes of a load without `other` hold NaN, because on a GPU they can hold any value.

    The interpreter spends its time on loads and stores, so `most_accesses` limits a run equally on every machine.
    """

    def __init__(self, poison: bool = True, most_accesses: float = math.inf) -> None:
        self.poison, self.evidence = poison, Evidence()
        self.most_accesses = self.accesses_left = most_accesses
        self.shadows: dict[tuple[int, int], Shadow] = {}
        # A store past the end of its row causes a data race with the next row's store. That happens before the last
        # row's store goes out of bounds. The out-of-bounds error is more useful, so a data race is recorded, not
        # raised.
        self.race: KernelBug | None = None
        self.loaded: set[int] = set()  # the storages that the last launch read
        self.stored: set[int] = set()  # the storages that the last launch wrote

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        self.loaded, self.stored = set(), set()
        self.synchronised = False
        super().__call__(kernel, *args, **kwargs)
        self.evidence.empty_grid |= 0 in builder.grid_dim
        self.evidence.any_store |= bool(self.stored)

    def unwritten(self, tensor: Tensor) -> Tensor:
        """True for each element that no launch has written. Only tensors that were passed to a launch are tracked."""
        if (shadow := self.shadows.get((storage_of(tensor), tensor.itemsize))) is None:
            return torch.zeros(tensor.shape, dtype=torch.bool)
        return ~torch.from_numpy(shadow.written).as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())

    def new_argument(self, name: str, tensor: Tensor, tag: int) -> View:
        key = storage_of(tensor), tensor.itemsize
        if key not in self.shadows:
            self.shadows[key] = Shadow(tensor)
        self.shadows[key].new_launch()
        return View(name, tensor, tag, self.shadows[key])

    def touched(self, kind: str, argument: View, offsets: np.ndarray, values: np.ndarray | None) -> None:
        shadow, at = argument.shadow, offsets + argument.tensor.storage_offset()
        me = int(np.ravel_multi_index(builder.grid_idx, builder.grid_dim))
        writer, reader = shadow.writer[at], shadow.reader[at]
        written_by_other, read_by_other = (writer != NOBODY) & (writer != me), (reader != NOBODY) & (reader != me)
        self.evidence.bytes_moved += distinct(at) * argument.tensor.itemsize
        if kind == "load":
            self.loaded.add(storage_of(argument.tensor))
            self._note_race(written_by_other, writer, argument, offsets, "reads", "writes")
            shadow.reader[at] = np.where(read_by_other, SEVERAL, me)
            return

        if values is None:  # an atomic
            self._note_race(written_by_other & (writer != SEVERAL), writer, argument, offsets, "updates", "writes")
            # An integer atomic may be a lock, which orders the later accesses.
            self.synchronised |= not argument.tensor.is_floating_point()
        else:
            same_size = values.itemsize == shadow.values.itemsize
            changes = shadow.values[at] != values.view(shadow.values.dtype) if same_size else True
            if len(at) > 1 and written_by_other.all():
                other = np.unravel_index(max(writer[0], 0), builder.grid_dim)
                self.evidence.same_addresses |= int(np.count_nonzero(np.subtract(other, builder.grid_idx))) == 1
            self._note_race(written_by_other & changes, writer, argument, offsets, "writes", "writes")
            self._note_race(read_by_other & changes, reader, argument, offsets, "writes", "reads")
        self.stored.add(storage_of(argument.tensor))
        shadow.writer[at], shadow.written[at] = SEVERAL if values is None else me, True

    def hooks(self) -> dict[str, Callable[..., Any]]:
        checked = super().hooks()
        seen = self.evidence

        def load(method: Any, ptrs: TensorHandle, mask: Any, other: TensorHandle | None, *rest: Any) -> Any:
            dtype = ptrs.get_element_ty()
            if other is None and dtype.is_floating() and self.poison and not np.all(mask.data):
                other = encode(np.full(ptrs.data.shape, np.nan), dtype)
                seen.load_without_other = seen.load_without_other or kernel_line()
            return checked["create_masked_load"](method, ptrs, mask, other, *rest)

        def truncate(method: Any, block: TensorHandle, dtype: tl.dtype) -> Any:
            if dtype.scalar.primitive_bitwidth < 32:
                seen.narrowing = seen.narrowing or kernel_line()
            return method(block, dtype)

        def add(method: Any, a: TensorHandle, b: TensorHandle) -> Any:
            if a.dtype.scalar.primitive_bitwidth < 32:
                seen.narrow_sum = seen.narrow_sum or kernel_line()
            return method(a, b)

        def arange(method: Any, dtype: tl.dtype, start: int, stop: int) -> Any:
            if stop - start not in seen.blocks:
                seen.blocks.append(stop - start)
            return method(dtype, start, stop)

        extra: dict[str, Callable[..., Any]] = {
            "create_masked_load": load,
            "create_fp_trunc": truncate,
            "create_fadd": add,
            "create_make_range": arange,
        }
        return checked | extra

    def _check(self, kind: str, ptrs: TensorHandle, mask: Any, value: TensorHandle | None = None) -> TensorHandle:
        self.accesses_left -= 1
        too_many_programs = 3 * math.prod(builder.grid_dim) > self.most_accesses  # most make two loads and a store
        if self.accesses_left < 0 or too_many_programs:
            raise TooManyAccesses
        return super()._check(kind, ptrs, mask, value)

    def _note_race(
        self, clashes: np.ndarray, others: np.ndarray, argument: View, offsets: np.ndarray, does: str, other_does: str
    ) -> None:
        if self.race is None and not self.synchronised and clashes.any():
            other = others[clashes][0]
            who = (
                "another program"
                if other == SEVERAL
                else f"program {program_id(np.unravel_index(other, builder.grid_dim))}"
            )
            what = f"{does} offset {offsets[clashes][0]} of {argument.name}, which {who} also {other_does}: a data race"
            self.race = KernelBug("race", what)
