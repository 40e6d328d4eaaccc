"""Time a few runs in turn, and say whether they differ.

A card's speed drifts with its temperature, and the host's with whatever else it is doing. Runs that take turns drift
together, so their differences within each round are far steadier than their times.
"""

import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

import torch

from hw_course.bench.timing import wall_ms

Name = TypeVar("Name")

ROUNDS = 15
LEAST_NOISE = 0.02  # of the time: two recordings of one plan, elsewhere in memory, can differ steadily by over 1%


def race(runs: Mapping[Name, Callable[[], Any]], device: torch.device, rounds: int) -> dict[Name, list[float]]:
    """Each run's milliseconds in each round. They take turns at going first."""
    names, times = list(runs), {name: list[float]() for name in runs}
    for first in range(rounds):
        for turn in range(len(names)):
            name = names[(first + turn) % len(names)]
            times[name].append(wall_ms(runs[name], device)[0])
    return times


class Difference(NamedTuple):
    ms: float
    noise_ms: float

    @property
    def verdict(self) -> str:
        return "within noise" if abs(self.ms) <= self.noise_ms else "slower" if self.ms > 0 else "faster"


def difference(times: Sequence[float], baseline: Sequence[float]) -> Difference:
    changes = [ours - theirs for ours, theirs in zip(times, baseline, strict=True)]
    return Difference(statistics.median(changes), max(spread(changes), LEAST_NOISE * statistics.median(baseline)))


def spread(values: Sequence[float]) -> float:
    """The width of the middle half."""
    low, _, high = statistics.quantiles(values)
    return high - low
