"""Trace a few programs of a launch at its real size, and note what each of them does.

A whole launch would take the interpreter minutes. So a sample runs only some of the programs, and only some trips of a
long loop. Each trip that is run stands for the trips that were skipped. Products are not computed, and stores of floats
are noted but not made.
"""

import ast
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass, field
from types import FrameType
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl
from triton.runtime.interpreter import TensorHandle
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.bounds import LIBRARIES, Argument, BoundsCheck
from hw_kernels.cpu.interpreter import Index, every_program, interpret, kernel_files
from hw_kernels.cpu.omissions import no_float_assembly, no_float_combining, only_prefetch, replaced, without_waits
from hw_kernels.cpu.while_loops import WhileLoop, while_loops_of

SECTOR = 32  # bytes. Memory moves in whole sectors, even if a program needs only one byte of them.
MASKED = -1

# Effort is counted in interpreted lines and not in seconds, so that every machine takes the same sample.
EFFORT, MOST_EFFORT = 1500, 40_000
ELEMENTS_PER_EFFORT = 2000
LEAST_PROGRAMS, MOST_PROGRAMS = 6, 96
SPREAD_TRIPS, CLOSE_TRIPS, INDEXING_TRIPS = 4, 16, 160
STEPS = (0.6180339887, 0.4142135624, 0.7320508076)  # multiples of an irrational number spread evenly over an axis


class TooLong(Exception):
    """One program did not end. Only a loop that counts can be cut short."""


class Line(NamedTuple):
    file: str
    number: int


class Site(NamedTuple):
    """One load, store or atomic in a kernel's source."""

    line: Line
    kind: str
    tensor: str  # the name of the kernel's parameter
    shape: tuple[int, ...]


class Access(NamedTuple):
    site: Site
    times: float  # this access, and those of the skipped trips that it stands for
    elements: int  # that are not masked off
    sectors: np.ndarray  # the distinct sectors of the tensor that those elements lie in


@dataclass
class Program:
    ids: Index
    runs: Counter[Line] = field(default_factory=Counter)  # how often each line runs; for a loop's line, its trips
    accesses: list[Access] = field(default_factory=list)
    dot_flops: float = 0

    @property
    def size(self) -> float:
        """A rough measure of the program's work, to compare it with the other programs of its launch."""
        return sum(self.runs.values()) + sum(access.times for access in self.accesses)


@dataclass
class Sample:
    grid: Index = ()
    arguments: dict[str, Argument] = field(default_factory=dict)
    programs: list[Program] = field(default_factory=list)  # spread evenly over the grid
    # These show reuse: the busiest program again, on consecutive trips, and its neighbours along axes 0 and 1.
    close_ups: list[Program] = field(default_factory=list)
    blocks: dict[Site, np.ndarray] = field(default_factory=dict)  # the offsets of each site's fullest access


def spread_over(grid: Index) -> Iterator[Index]:
    """Distinct programs, in an order whose every beginning is spread evenly along each axis."""
    points = ([(0.5 + number * step) % 1 for step in STEPS] for number in range(8 * MOST_PROGRAMS))
    ids = (tuple(int(share * size) for share, size in zip(point, grid, strict=True)) for point in points)
    return iter(list(dict.fromkeys(ids))[: min(MOST_PROGRAMS, math.prod(grid))])


class WholeRun(BoundsCheck):
    """A way to launch kernels that runs every program, on the code path of a card that has dependent launch."""

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        with without_waits(kernel):
            super().__call__(kernel, *args, _order=self._programs, **kwargs)

    def _programs(self, grid: Index) -> Iterable[Index]:
        tl.inline_asm_elementwise = only_prefetch  # the interpreter restores this name when the launch ends
        return every_program(grid)


class Sampler(BoundsCheck):
    """A way to launch kernels that returns a `Sample`."""

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> Sample:
        self.sample, self.arguments, self.effort = Sample(), [], 0.0
        self.while_lines, self.undo = dict[str, dict[int, ast.While]](), ExitStack()  # by file
        self.undo.callback(sys.settrace, sys.gettrace())
        with self._hooked(), without_waits(kernel), no_float_combining(), self.undo:
            interpret(kernel, *args, _tag=self._tag, _order=self._programs, **kwargs)
        return self.sample

    def new_argument(self, name: str, tensor: Any, tag: int) -> Argument:
        while name in self.sample.arguments:  # a tuple of tensors
            name += "'"
        return self.sample.arguments.setdefault(name, Argument(name, tensor, tag))

    def hooks(self) -> dict[str, Callable[..., Any]]:
        return super().hooks() | {"create_masked_store": self._store, "create_dot": self._dot}

    def touched(self, kind: str, argument: Argument, offsets: np.ndarray, values: np.ndarray | None) -> None:
        lanes, itemsize = self.lanes, argument.tensor.itemsize
        site = Site(self.line, kind, argument.name, lanes.shape)
        self.program.accesses.append(Access(site, self.times, len(offsets), np.unique(offsets * itemsize // SECTOR)))
        self.effort += lanes.size / ELEMENTS_PER_EFFORT
        self.index_loads += kind == "load" and not argument.tensor.is_floating_point() and len(offsets) == 1

        fullest = self.sample.blocks.get(site)
        if len(offsets) == lanes.sum() and (fullest is None or len(offsets) > (fullest != MASKED).sum()):
            self.sample.blocks[site] = np.full(lanes.shape, MASKED)
            self.sample.blocks[site][lanes] = offsets

    def _store(self, store: Any, ptrs: TensorHandle, value: TensorHandle, mask: Any, *rest: Any) -> None:
        self._check("store", ptrs, mask)

    def _dot(self, dot: Any, a: TensorHandle, b: TensorHandle, acc: TensorHandle, *rest: Any) -> TensorHandle:
        self.program.dot_flops += self.times * 2 * acc.data.size * a.data.shape[-1]
        self.effort += acc.data.size / ELEMENTS_PER_EFFORT
        return acc

    def _programs(self, grid: Index) -> Iterator[Index]:
        sample, sample.grid = self.sample, grid
        # The interpreter has just changed these two names, and will restore them when the launch ends.
        tl.range, tl.inline_asm_elementwise = self._range, no_float_assembly
        sys.settrace(self._on_call)
        for ids in spread_over(grid):
            sample.programs.append(self._begin(ids, close=False))
            yield ids
            if self.effort > EFFORT and len(sample.programs) >= LEAST_PROGRAMS:
                break
        if sample.programs:
            i, j, k = max(sample.programs, key=lambda program: program.size).ids
            for ids in (i, j, k), (min(i ^ 1, grid[0] - 1), j, k), (i, min(j ^ 1, grid[1] - 1), k):
                sample.close_ups.append(self._begin(ids, close=not sample.close_ups))
                yield ids

    def _begin(self, ids: Index, close: bool) -> Program:
        self.program, self.close, self.times, self.index_loads = Program(ids), close, 1.0, 0
        self.effort_before, self.loop_lines, self.open_whiles = self.effort, set[Line](), list[WhileLoop]()
        return self.program

    def _on_call(self, frame: FrameType, event: str, argument: Any) -> Any:
        """Follow a kernel's lines as a debugger would, and put `_range` in place of its file's `range`."""
        file = frame.f_code.co_filename
        if file not in kernel_files:
            return None
        if file.startswith(LIBRARIES):
            self.effort += 1
            return None
        if file not in self.while_lines:
            self.while_lines[file] = while_loops_of(frame)
            self.undo.enter_context(replaced(frame.f_globals, "range", self._range))
        for *_, number in frame.f_code.co_lines():
            self.program.runs.setdefault(Line(file, number or 0), 0)
        self.program.runs[Line(file, frame.f_code.co_firstlineno)] += self.times  # type: ignore[assignment]
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, argument: Any) -> Any:
        if event == "line":
            self.line = Line(frame.f_code.co_filename, frame.f_lineno)
            self._follow_whiles(frame)
            if self.line not in self.loop_lines:
                self.program.runs[self.line] += self.times  # type: ignore[assignment]
            self.effort += 1
            if self.effort - self.effort_before > MOST_EFFORT:
                raise TooLong(self.line)
        elif event == "return" and frame.f_back and frame.f_back.f_back:
            caller = frame.f_back.f_back  # a helper returns to the middle of its caller's line
            self.line = Line(caller.f_code.co_filename, caller.f_lineno)
        return self._on_line

    def _follow_whiles(self, frame: FrameType) -> None:
        """Do for a `while` loop what `_range` does for a `for` loop."""
        loops = self.open_whiles
        while loops and loops[-1].frame is frame and not loops[-1].holds(frame.f_lineno):
            loops.pop()
        if node := self.while_lines[self.line.file].get(frame.f_lineno):
            if not (loops and loops[-1].frame is frame and loops[-1].node is node):
                loops.append(WhileLoop(frame, node, self.times, self.index_loads))
            searching = self.index_loads > loops[-1].index_loads
            trips = CLOSE_TRIPS if self.close else SPREAD_TRIPS
            self.times = loops[-1].next_trip(skip_after=INDEXING_TRIPS if searching else trips)

    def _range(self, *limits: Any, **options: Any) -> Iterator[int]:
        """A loop that loads an index may be searching for the program's work, so it is not cut short."""
        trips, line, outer = range(*limits[:3]), self.line, self.times
        if line not in self.loop_lines:
            self.loop_lines.add(line)
            self.program.runs[line] = 0
        self.program.runs[line] += outer * len(trips)  # type: ignore[assignment]
        if not trips:
            return
        index_loads = self.index_loads
        yield trips[0]
        rest = trips[1:]
        searching = self.index_loads > index_loads and len(trips) <= INDEXING_TRIPS
        chosen = rest if searching else self._some_of(rest)
        for trip in chosen:
            self.times = outer * len(rest) / len(chosen)
            yield trip
        self.times = outer
        if options.get("flatten"):  # the compiler makes one loop of this loop and the loop inside it
            self.program.runs[line] = max(self.program.runs[each] for each in self.loop_lines)

    def _some_of(self, trips: range) -> range | list[int]:
        if self.close:
            return trips[: CLOSE_TRIPS - 1 if self.effort - self.effort_before < EFFORT / 2 else 1]
        if len(trips) < SPREAD_TRIPS:
            return trips
        start, count = len(self.sample.programs) * STEPS[0] % 1, SPREAD_TRIPS - 1
        return [trips[int((start + number) * len(trips) / count)] for number in range(count)]
