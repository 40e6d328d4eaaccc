"""Time each op alone, at the models' sizes, beside its floor and beside PyTorch."""

import statistics
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from hw_course.bench.array_ops import CPU, has_only_array_ops, time_on_the_cpu
from hw_course.bench.machine import ceilings, describe_machine
from hw_course.bench.report import SCHEMA, as_json
from hw_course.bench.torch_peers import PEERS
from hw_course.bench.workload import Workload, time_calls
from hw_course.cases import TABLE, Case
from hw_course.cases.costs import least_work
from hw_course.cases.table import Arguments
from hw_course.check.course import resolve
from hw_kernels.errors import UnavailableError, UsageError
from hw_kernels.plan import UNFUSED, Ops, Plan
from hw_llm_decode.loading import choose_device, choose_dtype, default_plan
from scratch_reference import OPS

SCOPE = "decoder.0"


@dataclass
class OpRow:
    op: str
    case: str
    shapes: list[list[int]]
    kernels: str
    status: str
    time_us: float
    spread: float
    floor_us: float | None
    floor_share: float | None
    gb_per_s: float
    tflop_per_s: float
    peer_us: float


@dataclass(frozen=True)
class OpsReport:
    machine: dict[str, Any]
    rows: list[OpRow]

    @property
    def exit_code(self) -> int:
        return int(any(row.status == "FAIL" for row in self.rows))

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "machine": self.machine, "rows": [as_json(row) for row in self.rows]}


def benchmark_ops(
    plans: Sequence[str] = (),
    names: Sequence[str] = (),
    device: str | None = None,
    dtype: str | None = None,
    stage: Callable[[str], None] = lambda name: None,
) -> OpsReport:
    """By default: every op that the plan has a kernel for. A plan is read as it would be in the first decoder layer."""
    parsed = [Plan(text) for text in plans or [default_plan(torch.device("cuda"))]]
    on_arrays = all(map(has_only_array_ops, parsed))
    where = choose_device(device or ("cpu" if on_arrays else None))
    if where.type != "cuda" and not on_arrays:
        raise UnavailableError(
            "timing ops needs a GPU; without one, `hw check OP --verbose` counts bytes and registers"
        )
    kind, tables = choose_dtype(dtype, where), {plan.text: plan.bind(SCOPE, OPS) for plan in parsed}
    for plan in parsed:
        plan.check([tables[plan.text]])
    ops = resolve(list(names), list(OPS))
    if not names:
        ops = [op for op in ops if any(table.slots[op].backend not in ("torch", UNFUSED) for table in tables.values())]
    if not ops:
        raise UsageError(f"the plan has no kernel in {SCOPE}; name the ops to time with --op")
    report = OpsReport(describe_machine(where, kind), [])
    for op in ops:
        stage(op)
        if where.type == "cpu":
            report.rows.extend(measure_on_the_cpu(op, tables, kind))
        else:
            cases = (case for case in TABLE[op].cases if case.model_sized)
            report.rows.extend(row for case in cases for row in measure_case(op, case, tables, where, kind))
    return report


def measure_case(op: str, case: Case, tables: dict[str, Ops], device: torch.device, dtype: torch.dtype) -> list[OpRow]:
    work = Workload(op, case, device, dtype)
    floor_us = work.floor_us(ceilings(device, dtype))
    peer = peer_for(op)
    peer_us = statistics.median(time_calls(peer.functions[op], work.sets(), not peer.waiting_ops)[0])

    rows, shapes = [], shapes_of(work.first)
    for text, table in tables.items():
        us, spread, right = work.time(table.functions[op], graphed=not Plan(text).bind(SCOPE, [op]).waiting_ops)
        status, rates = "PASS" if right else "FAIL", (work.nbytes / us / 1e3, work.flops / us / 1e6)
        rows.append(OpRow(op, case.name, shapes, text, status, us, spread, floor_us, floor_us / us, *rates, peer_us))
    return rows


def measure_on_the_cpu(op: str, tables: dict[str, Ops], dtype: torch.dtype) -> Iterator[OpRow]:
    case = TABLE[op].traffic_case  # a model's sizes are too much for Pallas's interpreter
    arguments = TABLE[op].arguments(case, dtype, CPU)
    (nbytes, flops), peer_us = least_work(op, arguments), time_on_the_cpu(op, peer_for(op).functions[op], dtype)[0]
    for text, table in tables.items():
        us, spread, right = time_on_the_cpu(op, table.functions[op], dtype)
        status, rates = "PASS" if right else "FAIL", (nbytes / us / 1e3, flops / us / 1e6)
        yield OpRow(op, case.name, shapes_of(arguments), text, status, us, spread, None, None, *rates, peer_us)


def peer_for(op: str) -> Ops:
    return Plan("torch", lambda slot, reference: PEERS.get(slot.op, reference)).bind(SCOPE, [op])


def shapes_of(arguments: Arguments) -> list[list[int]]:
    return [list(x.shape) for x in arguments if isinstance(x, torch.Tensor)]
