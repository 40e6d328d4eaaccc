"""One row of the benchmark: warm up, time, check."""

from collections.abc import Callable

import torch

from hw_course.bench.audit import audit
from hw_course.bench.report import NOT_RUN, Row
from hw_course.bench.tasks import Task
from hw_course.bench.timing import Recording, enter_times
from hw_kernels.backends import KernelError
from hw_kernels.plan import Plan
from scratch_reference import OPS


def measure(task: Task, plan: Plan, repeats: int, tick: Callable[[], None]) -> Row:
    row = task.new_row(plan.text)
    try:
        last = time_plan(task, plan, repeats, tick, row)
    except KernelError as error:
        row.fail(str(error))
        return row
    if last.tokens:
        audit(task, last, row)
    return row


def time_plan(task: Task, plan: Plan, repeats: int, tick: Callable[[], None], row: Row) -> Recording:
    device = task.weights.device
    model = task.build(task.weights, plan)
    row.todo = plan.unfinished(model.scopes)
    row.status = "TODO" if row.todo else "PASS"

    def record() -> Recording:
        plan.calls.clear()
        return Recording(lambda watch: task.run(model, watch), device, tick)

    if device.type == "cuda":
        row.mode, row.eager_because = "eager" if model.eager_because else "graph", model.eager_because
        torch.cuda.reset_peak_memory_stats(device)
        warm_up = record()  # compiles the kernels, and records the graphs
        row.cold_first_token_ms = warm_up.ms_between(0, 1) if warm_up.tokens else None
        del warm_up
    else:
        row.mode = "interpreted" if plan.has_kernels else "eager"
    runs = [record() for _ in range(repeats)]

    enter_times(row, runs)
    row.weight_bytes, row.cache_bytes = task.weights.nbytes, runs[-1].cache_bytes
    if device.type == "cuda":
        row.peak_bytes = torch.cuda.max_memory_allocated(device)
    for op, backend in sorted(
        {(s.op, s.backend) for scope in model.scopes for s in scope.slots.values()}, key=in_order
    ):
        row.calls.setdefault(op, {})[backend] = plan.calls[op, backend]
    note_never_called(row, plan)
    task.score(model, runs[-1].output, row)
    return runs[-1]


def note_never_called(row: Row, plan: Plan) -> None:
    """Of the kernels that were asked for: those of a folder, and those that a rule names."""
    named = {(rule.op, rule.backend.name) for rule in plan.rules if rule.backend.name != "torch"}
    calls = {
        (op, backend): count
        for op, counts in row.calls.items()
        for backend, count in counts.items()
        if backend in plan.folders or (op, backend) in named
    }
    row.never_called = list(dict.fromkeys(op for (op, _), count in calls.items() if not count))
    own = [count for (_, backend), count in calls.items() if backend in plan.folders] or calls.values()
    if own and not any(own) and row.status == "PASS":
        row.status = NOT_RUN


def in_order(slot: tuple[str, str]) -> tuple[int, str]:
    return list(OPS).index(slot[0]), slot[1]
