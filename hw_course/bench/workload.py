"""Time one call on a GPU, with neither Python nor the cache in the figure."""

import statistics
import time
from collections.abc import Callable, Sequence
from functools import partial
from itertools import pairwise
from typing import Any

import torch

from hw_course.bench.machine import Ceilings
from hw_course.cases import TABLE, Case
from hw_course.cases.costs import least_work
from hw_course.cases.judge import is_right, outputs_of
from hw_course.cases.table import Arguments
from scratch_reference import Op

CACHE_BYTES = 2**27  # more than any card's L2: inputs are rotated until they add up to this
MOST_SETS = 24
REPEATS = 7
REST_S = 0.1  # a card that has just worked hard runs slower for a moment, so every op starts from rest


class Workload:
    """One case of an op on a GPU, with enough sets of inputs that none is still in the cache when its turn comes."""

    def __init__(self, op: str, case: Case, device: torch.device, dtype: torch.dtype) -> None:
        self.entry, self.tolerance = TABLE[op], TABLE[op].tolerance(case, dtype)
        self.make = partial(self.entry.arguments, case, dtype, device)
        self.first = self.make(0)
        self.nbytes, self.flops = least_work(op, self.first)
        count = min(int(CACHE_BYTES / self.nbytes) + 1, MOST_SETS)
        self.others = [self.make(seed) for seed in range(1, count)]

    def floor_us(self, card: Ceilings) -> float:
        return 1e3 * card.floor_ms(self.nbytes, self.flops, self.first[0])

    def sets(self) -> list[Arguments]:
        """The first is made afresh, so that no op is credited with what another wrote to a cache."""
        return [self.make(0), *self.others]

    def time(self, op: Op, graphed: bool) -> tuple[float, float, bool]:
        """The median microseconds for a call, their spread as a share of that, and whether the result was right."""
        sets = self.sets()
        times, result = time_calls(op, sets, graphed)
        us, outputs = statistics.median(times), outputs_of(self.entry, result, sets[0])
        return us, (max(times) - min(times)) / us, is_right(self.entry, outputs, self.first, self.tolerance)


def time_calls(op: Op, sets: Sequence[Arguments], graphed: bool = True) -> tuple[list[float], Any]:
    """Microseconds for a call, once for each repeat; and the result that the timed calls gave for the first set."""
    again, results = rehearse(op, sets, graphed)
    calls, first = len(results), results[0]
    del results  # without a graph, the timed calls would otherwise have to allocate anew
    return time_rounds(again, calls), first


def rehearse(op: Op, sets: Sequence[Arguments], graphed: bool = True) -> tuple[Callable[[], Any], list[Any]]:
    """A function that makes a round of calls, and the result of each call.

    The calls are replayed as a CUDA graph, so that Python's time to launch them does not count.
    """
    calls = [*sets] * max(1, 4 // len(sets))

    def run() -> list[Any]:
        return [op(*arguments) for arguments in calls]

    if not graphed:
        return run, run()
    run()
    with torch.cuda.graph(graph := torch.cuda.CUDAGraph()):
        results = run()
    return graph.replay, results


def time_rounds(again: Callable[[], Any], calls: int) -> list[float]:
    torch.cuda.synchronize()
    time.sleep(REST_S)
    marks = [torch.cuda.Event(enable_timing=True) for _ in range(REPEATS + 2)]
    for mark in marks:
        again()
        mark.record()
    torch.cuda.synchronize()
    return [1e3 * start.elapsed_time(end) / calls for start, end in pairwise(marks[1:])]
