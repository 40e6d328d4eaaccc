"""What a lab is made of, and how it is run."""

import statistics
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from hw_course.bench.machine import describe_machine
from hw_course.bench.report import SCHEMA, as_json
from hw_course.bench.workload import time_calls
from hw_course.cases import TABLE, Case
from hw_course.cases.judge import is_right
from hw_llm_decode.loading import choose_device, choose_dtype


@dataclass(frozen=True)
class Way:
    """One way to do an op, and what can be counted of it without running it."""

    name: str
    op: str
    case: Case
    run: Callable[..., Tensor]  # takes the op's arguments
    launches: int = 1
    nbytes: float | None = None
    flops: float | None = None
    graphed: bool = True
    calls: int = 1  # of the op, one after another, in one timed run
    inputs: int = 1  # different ones that the calls take in turn, so that none is still in the L2 cache


@dataclass
class Reading:
    name: str
    launches: int
    bytes_moved: float | None
    flops_per_byte: float | None
    time_us: float | None = None
    tflop_per_s: float | None = None
    status: str | None = None


@dataclass(frozen=True)
class LabReport:
    lab: str
    machine: dict[str, Any]
    rows: list[Reading]

    @property
    def exit_code(self) -> int:
        return int(any(row.status == "FAIL" for row in self.rows))

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **as_json(self)}


def run_lab(name: str, ways: Callable[[torch.device], list[Way]], device: str | None = None) -> LabReport:
    """Without a GPU nothing is run, and the readings hold only the counts."""
    where = choose_device(device)
    dtype = choose_dtype(None, where)
    rows = [timed(way, where, dtype) if where.type == "cuda" else counted(way) for way in ways(where)]
    return LabReport(name, describe_machine(where, dtype), rows)


def counted(way: Way) -> Reading:
    return Reading(way.name, way.launches, way.nbytes, way.flops / way.nbytes if way.flops and way.nbytes else None)


def timed(way: Way, device: torch.device, dtype: torch.dtype) -> Reading:
    entry, reading = TABLE[way.op], counted(way)
    arguments, *others = (entry.arguments(way.case, dtype, device, seed) for seed in range(way.inputs))
    times, result = time_calls(way.run, [arguments, *others] * way.calls, way.graphed)
    reading.time_us = statistics.median(times)
    reading.tflop_per_s = way.flops / reading.time_us / 1e6 if way.flops else None
    reading.status = "PASS" if is_right(entry, [result], arguments, entry.tolerance(way.case, dtype)) else "FAIL"
    return reading
