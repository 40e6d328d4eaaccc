"""What a lab is made of, and how it is run."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor

from hw_course.cases import Case
from hw_course.harness.machine import describe_machine
from hw_course.harness.op_workload import OpWorkload
from hw_course.reports.report import FAIL, PASS, Report
from hw_llm_decode.loading import choose_device, choose_dtype


@dataclass(frozen=True)
class Way:
    """One way to do an op, with the counts that are known without running it."""

    name: str
    op: str
    case: Case
    run: Callable[..., Tensor]  # takes the op's arguments
    launches: int = 1
    nbytes: float | None = None
    flops: float | None = None
    graphed: bool = True
    calls: int = 1  # of the op, one after another, in one timed run
    inputs: int = 1  # the calls take this many inputs in turn, so that no input is still in the L2 cache


@dataclass
class Reading:
    name: str
    launches: int
    bytes_moved: float | None
    flops_per_byte: float | None
    time_us: float | None = None
    tflop_per_s: float | None = None
    status: str | None = None


@dataclass
class LabReport(Report[Reading]):
    lab: str


def run_lab(name: str, ways: Callable[[torch.device], list[Way]], device: str | None = None) -> LabReport:
    """Without a GPU nothing is run, and the readings hold only the counts."""
    where = choose_device(device)
    dtype = choose_dtype(name=None, device=where)
    rows = [timed(way, where, dtype) if where.type == "cuda" else counted(way) for way in ways(where)]
    return LabReport(describe_machine(where, dtype), rows, name)


def counted(way: Way) -> Reading:
    return Reading(way.name, way.launches, way.nbytes, way.flops / way.nbytes if way.flops and way.nbytes else None)


def timed(way: Way, device: torch.device, dtype: torch.dtype) -> Reading:
    workload, reading = OpWorkload(way.op, way.case, dtype, device=str(device)), counted(way)
    timing, right = workload.time(way.run, way.graphed, workload.argument_sets(way.inputs) * way.calls)
    reading.time_us, reading.status = timing.us, PASS if right else FAIL
    reading.tflop_per_s = way.flops / reading.time_us / 1e6 if way.flops else None
    return reading
