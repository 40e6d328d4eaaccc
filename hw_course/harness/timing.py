"""The one way that time is measured: wait for the device, repeat the work, and give the median and the spread."""

import statistics
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import torch

from hw_kernels import pulse

T = TypeVar("T")

CPU = torch.device("cpu")
REPEATS = 7
LEAST_CALLS = 4  # in one graph, so that the cost of starting the graph is shared
REST_SECONDS = 0.1  # a GPU that has just worked hard is slower for a moment, so every op starts after a rest
LEAST_NOISE = 0.02  # of the time: two graphs of one plan, at other addresses, can differ steadily by over 1%


class Difference(NamedTuple):
    ms: float
    noise_ms: float

    @property
    def verdict(self) -> str:
        return "within noise" if abs(self.ms) <= self.noise_ms else "slower" if self.ms > 0 else "faster"


@dataclass(frozen=True)
class Timing:
    """The times of repeated runs of one piece of work."""

    runs_ms: Sequence[float]

    @property
    def ms(self) -> float:
        return statistics.median(self.runs_ms)

    @property
    def us(self) -> float:
        return 1e3 * self.ms

    @property
    def spread_ms(self) -> float | None:
        """The interquartile range: the width of the middle half of the times. One run has no spread."""
        if len(self.runs_ms) < 2:
            return None
        low, _, high = statistics.quantiles(self.runs_ms, method="inclusive")
        return high - low

    @property
    def spread(self) -> float | None:
        """The interquartile range, as a share of the median."""
        return None if self.spread_ms is None else self.spread_ms / self.ms

    def minus(self, baseline: "Timing") -> Difference:
        """Compare two timings from `time_in_turn`, round by round."""
        changes = Timing([ours - theirs for ours, theirs in zip(self.runs_ms, baseline.runs_ms, strict=True)])
        return Difference(changes.ms, max(changes.spread_ms or 0, LEAST_NOISE * baseline.ms))


class Clock:
    """A stopwatch with marks. Mark 0 is made when the clock is made, once the device is idle.

    A launch returns before its kernel ends. So on a GPU, a mark is an event in the GPU's queue. The event notes when
    all earlier work has ended, and the host does not have to wait for it.
    """

    def __init__(self, device: torch.device = CPU) -> None:
        self.on_gpu = device.type == "cuda"
        self.marks: list[Any] = []
        if self.on_gpu:
            torch.cuda.synchronize()
        self.mark()

    def mark(self) -> None:
        if self.on_gpu:
            self.marks.append(torch.cuda.Event(enable_timing=True))
            self.marks[-1].record()
        else:
            self.marks.append(time.perf_counter())

    def ms_between(self, first: int, last: int) -> float:
        start, end = self.marks[first], self.marks[last]
        if not self.on_gpu:
            return float(1e3 * (end - start))
        end.synchronize()
        return float(start.elapsed_time(end))

    def ms_so_far(self) -> float:
        self.mark()
        return self.ms_between(0, -1)


def time_runs(work: Callable[[], T], device: torch.device, repeats: int = 1) -> tuple[Timing, T]:
    """Time whole runs, with Python's part in them. The second result is the output of the last run."""
    times = []
    for _ in range(repeats):
        clock = Clock(device)
        output = work()
        times.append(clock.ms_so_far())
        pulse.beat()
    return Timing(times), output


def time_in_turn(runs: Mapping[T, Callable[[], Any]], device: torch.device, rounds: int) -> dict[T, Timing]:
    """Paired timing: in each round every run is timed once, and the runs take turns at going first.

    A GPU's speed drifts with its temperature. Runs that take turns drift together, so their differences within a
    round are much steadier than their times.
    """
    names, times = list(runs), {name: list[float]() for name in runs}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            times[name].append(time_runs(runs[name], device)[0].ms)
    return {name: Timing(times[name]) for name in names}


class RepeatedCalls:
    """One call of an op for each set of arguments. As a CUDA graph, the calls are timed without Python's part."""

    def __init__(self, op: Callable[..., Any], sets: Sequence[tuple[Any, ...]], graphed: bool = True) -> None:
        self.device = sets[0][0].device
        on_gpu = self.device.type == "cuda"
        self.sets = [*sets] * max(1, LEAST_CALLS // len(sets)) if on_gpu else sets
        self.run: Callable[[], Any] = lambda: [op(*arguments) for arguments in self.sets]
        self.results = self.run()  # the warm-up, which compiles the kernels
        if graphed and on_gpu:
            with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
                self.results = self.run()  # each replay writes to these tensors again
            self.run = graph.replay
        else:
            del self.results[1:]  # frees memory that the timed calls would otherwise have to allocate

    def time(self) -> Timing:
        """The time of one call. Two rounds go first and do not count, so that the GPU's queue is never empty."""
        clock = Clock(self.device)
        time.sleep(REST_SECONDS)
        for _ in range(2 + REPEATS):
            self.run()
            clock.mark()
        return Timing([clock.ms_between(mark, mark + 1) / len(self.sets) for mark in range(2, 2 + REPEATS)])
