"""Fill in one row of the benchmark: warm up, time, and check. This runs in the child."""

from contextlib import nullcontext
from dataclasses import dataclass

import torch

from hw_course.bench.audit import audit
from hw_course.bench.row import Row
from hw_course.check.exercise import FOR_PRACTICE
from hw_course.harness.machine import Ceilings
from hw_course.harness.model_workload import ModelWorkload, TimedRun
from hw_course.harness.timing import Timing
from hw_course.reports.report import NOT_RUN, PASS, TODO
from hw_kernels.cards import assume, installed_card
from hw_kernels.plan import Plan
from hw_llm_decode.loading import Model
from scratch_reference import OPS


@dataclass(frozen=True)
class Method:
    """How every row of one benchmark is measured."""

    repeats: int
    graphs: bool
    portable: bool
    ceilings: Ceilings | None


def measure(workload: ModelWorkload, text: str, method: Method, as_example: bool = False) -> Row:
    plan = Plan(text, graphs=method.graphs)
    plan = plan.as_example() if as_example else plan
    row = Row.empty(workload, plan.text)
    with assume(installed_card(workload.weights.device).portable()) if method.portable else nullcontext():
        last = time_plan(workload, plan, method.repeats, row)
    if last.first_batch.tokens:
        audit(workload, last, row, method.ceilings)
    return row


def time_plan(workload: ModelWorkload, plan: Plan, repeats: int, row: Row) -> TimedRun:
    """Returns the last run. The model and its cache are freed when this function ends."""
    model = workload.build(workload.weights, plan)
    row.todo = [op for op in plan.unfinished(model.scopes) if op not in FOR_PRACTICE]
    row.status = TODO if row.todo else PASS
    if workload.on_gpu:
        warm_up(workload, model, row)
    else:
        row.mode = "interpreted" if plan.has_kernels else "eager"

    runs: list[TimedRun] = []
    for _ in range(repeats):
        plan.calls.clear()
        for run in runs:  # otherwise this run would have to allocate GPU memory while it is timed
            run.first_batch.logits.clear()
        runs.append(last := TimedRun(workload, model))
    enter_times(row, runs)
    row.enter_total(Timing([run.total_ms for run in runs]), workload)
    row.weight_bytes, row.cache_bytes = workload.weights.nbytes, last.cache_bytes
    row.peak_bytes = torch.cuda.max_memory_allocated() if workload.on_gpu else None

    slots = {(slot.op, slot.backend) for scope in model.scopes for slot in scope.slots.values()}
    for op, backend in sorted(slots, key=in_order):
        row.calls.setdefault(op, {})[backend] = plan.calls[op, backend]
    note_never_called(row, plan)
    if workload.trained:
        workload.score(model, last.output, row)
    return last


def warm_up(workload: ModelWorkload, model: Model, row: Row) -> None:
    """The first run on a GPU compiles the kernels and records the graphs."""
    row.mode, row.eager_because = "eager" if model.eager_because else "graph", model.eager_because
    torch.cuda.reset_peak_memory_stats()
    run = TimedRun(workload, model)
    row.cold_first_token_ms = run.first_token_ms if run.first_batch.tokens else None


def enter_times(row: Row, runs: list[TimedRun]) -> None:
    row.prompt_tokens, row.new_tokens = runs[-1].prompt_tokens, runs[-1].generated
    fewest_tokens = min(len(run.first_batch.tokens) for run in runs)
    if fewest_tokens > 0:
        row.first_token_ms = Timing([run.first_token_ms for run in runs]).ms
    if fewest_tokens > 1:
        row.step_ms = Timing([run.step_ms for run in runs]).ms


def note_never_called(row: Row, plan: Plan) -> None:
    """Only the kernels that were asked for count: the kernels of a folder, and the kernels that a rule names."""
    named = {(rule.op, rule.backend.name) for rule in plan.rules if rule.backend.name != "torch"}
    calls = {
        (op, backend): count
        for op, counts in row.calls.items()
        for backend, count in counts.items()
        if backend in plan.folders or (op, backend) in named
    }
    row.never_called = list(dict.fromkeys(op for (op, _), count in calls.items() if not count))
    own = [count for (_, backend), count in calls.items() if backend in plan.folders] or calls.values()
    if own and not any(own) and row.status == PASS:
        row.status = NOT_RUN


def in_order(slot: tuple[str, str]) -> tuple[int, str]:
    return list(OPS).index(slot[0]), slot[1]
