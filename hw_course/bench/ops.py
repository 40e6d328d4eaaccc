"""Time each op alone, at the models' sizes, and compare it with its floor and with PyTorch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

import torch

from hw_course.cases import TABLE
from hw_course.check.course import resolve
from hw_course.harness.child import Child, Progress, default_timeout, ignore
from hw_course.harness.machine import Ceilings, ceilings, describe_machine
from hw_course.harness.op_workload import SCOPE, OpWorkload
from hw_course.harness.timing import RepeatedCalls
from hw_course.reports.report import FAIL, PASS, Report
from hw_kernels.backends import LIBRARY, open_built_in
from hw_kernels.errors import KernelError, UnavailableError, UsageError
from hw_kernels.languages import language_of
from hw_kernels.plan import UNFUSED, Ops, Plan
from hw_llm_decode.loading import choose_device, choose_dtype, default_plan
from scratch_reference import OPS, Op

# PyTorch's own kernels for these two ops each ignore a rule of the reference. Keeping the rule would take more time.
QUICKER_THAN_LIBRARY: dict[str, Op] = {
    "softmax": lambda x: x.softmax(dim=-1),  # a row that is all −inf gives NaN
    "topk": lambda scores, k: scores.topk(k).indices,  # a tie may go to either index
}


@dataclass
class OpRow:
    op: str
    case: str
    shapes: list[list[int]]
    kernels: str
    status: str = PASS
    time_us: float | None = None
    spread: float | None = None
    floor_us: float | None = None
    floor_share: float | None = None
    gb_per_s: float | None = None
    tflop_per_s: float | None = None
    peer_us: float | None = None
    failures: list[str] = field(default_factory=list)


def benchmark_ops(
    plans: Sequence[str] = (),
    names: Sequence[str] = (),
    device: str | None = None,
    dtype: str | None = None,
    stage: Callable[[str], None] = ignore,
    timeout: float | None = None,
) -> Report[OpRow]:
    """By default: every op that the plan has a kernel for. A plan is read as it would be in the first decoder layer."""
    parsed = [Plan(text) for text in plans or [default_plan(torch.device("cuda"))]]
    ops, on_arrays = chosen_ops(parsed, names), all(map(has_only_array_ops, parsed))
    where = choose_device(device or ("cpu" if on_arrays else None))
    if where.type != "cuda" and not on_arrays:
        raise UnavailableError(
            "timing ops needs a GPU; without one, `hw check OP --verbose` counts bytes and registers"
        )
    kind = choose_dtype(dtype, where)
    report, limits = Report[OpRow](describe_machine(where, kind), []), ceilings(where, kind)
    seconds = timeout or default_timeout(on_gpu=limits is not None)
    with Child(progress=Progress()) as child:
        for op in ops:
            stage(op)
            for workload in workloads_of(op, kind, where):
                peer_us = child.call(time_pytorch, workload)
                for plan in parsed:
                    row = OpRow(op, workload.case.name, workload.shapes, plan.text, peer_us=peer_us)
                    try:
                        report.rows.append(child.call(time_plan, workload, row, limits, seconds=seconds))
                    except KernelError as error:
                        report.rows.append(replace(row, status=FAIL, failures=[str(error)]))
    return report


def has_only_array_ops(plan: Plan) -> bool:
    """Pallas and MLX run on the CPU. Their exchange of arrays with torch is part of their time."""
    languages = [language_of(file) for rule in plan.rules for op, file in rule.backend.files.items() if op in rule.ops]
    return bool(languages) and all(language and not language.on_gpu for language in languages)


def chosen_ops(plans: Sequence[Plan], names: Sequence[str]) -> list[str]:
    """This also refuses a plan that swaps nothing, and a rule that would be left out. No student's file is run."""
    for rule in (rule for plan in plans for rule in plan.rules):
        if not rule.reaches(SCOPE):
            unscoped = f"{rule.op}={rule.backend.name}" if rule.op else rule.backend.name
            raise UsageError(f"plan rule '{rule.text}': an op that is timed alone is in no layer; write '{unscoped}'")
    tables = [Ops(SCOPE, plan.slots(SCOPE, OPS), functions={}) for plan in plans]
    for plan, table in zip(plans, tables, strict=True):
        plan.check([table])
    ops = resolve(list(names), list(OPS))
    if not names:
        ops = [op for op in ops if any(table.slots[op].backend not in ("torch", UNFUSED) for table in tables)]
    if not ops:
        raise UsageError(f"the plan has no kernel in {SCOPE}; name the ops to time with --op")
    return ops


def workloads_of(op: str, dtype: torch.dtype, device: torch.device) -> Iterator[OpWorkload]:
    """A CPU gets one small case, because a model's sizes are too large for Pallas's interpreter."""
    model_sized = [case for case in TABLE[op].cases if case.model_sized]
    for case in model_sized if device.type == "cuda" else [TABLE[op].traffic_case]:
        yield OpWorkload(op, case, dtype, device=str(device))


def time_pytorch(workload: OpWorkload) -> float:
    return RepeatedCalls(pytorchs(workload.op), workload.argument_sets()).time().us


def pytorchs(op: str) -> Op:
    """PyTorch's fastest way to do this op. An op that `library` lacks runs as its parts, or else as its reference."""
    library = open_built_in(LIBRARY)
    fastest = {name: library.load(name) for name in library.provided} | QUICKER_THAN_LIBRARY
    return Plan("torch", lambda slot, reference: fastest.get(slot.op, reference)).bind(SCOPE, [op]).functions[op]


def time_plan(workload: OpWorkload, row: OpRow, limits: Ceilings | None) -> OpRow:
    table = Plan(row.kernels).bind(SCOPE, [workload.op])
    timing, right = workload.time(table.functions[workload.op], graphed=not table.waiting_ops)
    nbytes, flops = workload.least_work
    row.status, row.time_us, row.spread = PASS if right else FAIL, timing.us, timing.spread
    row.gb_per_s, row.tflop_per_s = nbytes / timing.us / 1e3, flops / timing.us / 1e6
    if limits:
        row.floor_us = workload.floor_us(limits)
        row.floor_share = row.floor_us / timing.us
    return row
