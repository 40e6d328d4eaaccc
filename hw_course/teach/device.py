"""A pretend device, made of lists. It runs one program at a time, and stops at mistakes that a GPU would not report."""

import struct
from collections.abc import Callable, Iterable, Sequence
from contextvars import ContextVar
from random import Random
from typing import Any

running: ContextVar[int | None] = ContextVar("program", default=None)
grids: list[int] = []  # the grid of each launch so far, for the checker


class DeviceError(Exception):
    """Something that no kernel may do. `kind` tells the checker which rule was broken."""

    def __init__(self, message: str, kind: str = "misuse") -> None:
        super().__init__(message)
        self.kind = kind


class Memory(list[Any]):
    """A list that knows which program wrote each of its elements."""

    def __init__(self, values: Iterable[Any]) -> None:
        super().__init__(values)
        self.writers: dict[int, int | None] = {}

    def __setitem__(self, offset: Any, value: Any) -> None:
        program = running.get()
        _check_bounds("write", self, offset)
        if (writer := self.writers.get(offset)) not in (None, program):
            raise DeviceError(f"{_who()} writes offset {offset}, which program {writer} wrote too", "race")
        self.writers[offset] = program
        super().__setitem__(offset, value)

    def append(self, value: Any) -> None:
        raise DeviceError(
            f"{_who()} appends to a list on the device, which cannot grow; write to the element's own offset"
        )


def empty(size: int) -> Memory:
    """Room for an output. An element is None until it is written."""
    return Memory([None] * size)


def launch(kernel: Callable[..., Any], grid: int, *arguments: Any) -> None:
    """Call `kernel(program_id, *arguments)` for each id below `grid`, in a shuffled order."""
    if not isinstance(grid, int):
        raise DeviceError(f"a grid is a whole number of programs, not {grid!r}", "grid not whole")
    grids.append(grid)
    for program_id in Random(7).sample(range(grid), grid):
        token = running.set(program_id)
        try:
            kernel(program_id, *arguments)
        finally:
            running.reset(token)


def load(memory: list[Any], offsets: Sequence[int], mask: Sequence[bool] | None = None, other: Any = 0) -> list[Any]:
    """The element at each offset. Where the mask is false, nothing is read, and the value is `other`."""
    values = []
    for offset, wanted in _masked(offsets, mask):
        if wanted:
            _check_bounds("read", memory, offset)
        values.append(memory[offset] if wanted else other)
    return values


def store(memory: list[Any], offsets: Sequence[int], values: Sequence[Any], mask: Sequence[bool] | None = None) -> None:
    """Write each value at its offset. Where the mask is false, nothing is written."""
    if len(values) != len(offsets):
        raise DeviceError(f"there are {len(offsets)} offsets, but {len(values)} values to store")
    for (offset, wanted), value in zip(_masked(offsets, mask), values, strict=True):
        if wanted:
            _check_bounds("write", memory, offset)
            memory[offset] = value


def bf16(value: float) -> float:
    """The nearest bf16: the upper half of an fp32's bits. A tie is rounded to the even neighbour."""
    (bits,) = struct.unpack("I", struct.pack("f", value))
    bits += 0x7FFF + (bits >> 16 & 1)
    return struct.unpack("f", struct.pack("I", bits & 0xFFFF0000))[0]


class Gpu:
    """A GPU with one kernel and a made-up clock. The kernel's runs take these milliseconds, in a cycle."""

    COMPILE_SECONDS = 0.5
    LAUNCH_SECONDS = 0.00001

    def __init__(self, milliseconds: list[float]) -> None:
        self.milliseconds, self._runs = milliseconds, 0
        self._now = self._busy_until = 0.0

    def __repr__(self) -> str:
        return f"Gpu({self.milliseconds})"

    def clock(self) -> float:
        """The host's time, in seconds."""
        return self._now

    def launch(self) -> None:
        """Put the kernel in the device's queue, and return without waiting for it."""
        grids.append(1)
        if not self._runs:
            self._now += self.COMPILE_SECONDS
        seconds = self.milliseconds[self._runs % len(self.milliseconds)] / 1000
        self._busy_until = max(self._now, self._busy_until) + seconds
        self._runs += 1
        self._now += self.LAUNCH_SECONDS

    def wait(self) -> None:
        """Return once the queue is empty."""
        self._now = max(self._now, self._busy_until)


def _masked(offsets: Sequence[int], mask: Sequence[bool] | None) -> Iterable[tuple[int, bool]]:
    if isinstance(offsets, int) or isinstance(mask, int):
        raise DeviceError("the offsets and the mask must each be a list, even for one element")
    if mask is not None and len(mask) != len(offsets):
        raise DeviceError(f"there are {len(offsets)} offsets, but the mask has {len(mask)} values")
    return zip(offsets, mask or [True] * len(offsets), strict=True)


def _check_bounds(verb: str, memory: list[Any], offset: Any) -> None:
    if not isinstance(offset, int):
        raise DeviceError(f"an offset is a whole number, not {offset!r}")
    if not 0 <= offset < len(memory):
        raise DeviceError(f"{_who()} {verb}s offset {offset}, outside a list of {len(memory)}", f"{verb} outside")


def _who() -> str:
    return "the host" if running.get() is None else f"program {running.get()}"
