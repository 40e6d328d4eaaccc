"""The comparison, as a function.

>>> weights = open_weights("whisper-tiny")
>>> compare(weights, "my_kernels", by="layer").advice[0].text
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path
from shlex import join

from hw_course.bench.machine import describe_machine
from hw_course.bench.run import Request, new_task, task_of
from hw_course.check.in_plans import failed_kernels
from hw_course.compare.advice import advise
from hw_course.compare.contender import Contender
from hw_course.compare.race import ROUNDS, race
from hw_course.compare.result import Cell, Comparison, Trial
from hw_course.compare.swaps import By, Place, Swap, find_swaps
from hw_course.compare.timeline import write_trace
from hw_course.compare.trials import floor_share, try_swap
from hw_course.compare.workload import Workload
from hw_kernels.backends import KernelError
from hw_kernels.edition import EDITION
from hw_kernels.errors import UnavailableError, UserError
from hw_kernels.plan import UNFUSED, Ops, Plan
from hw_llm_decode.loading import sketch
from hw_llm_decode.weights import Weights

NO_TIMES = (
    "There are no times: without a GPU, kernels run in an interpreter whose speed says nothing about a card's. "
    "Bytes are counted with the interpreter's tiles, which are larger than a card's."
)
NEW_TOKENS = 16  # fewer than the benchmark's, since every row is also traced, launch by launch
DEFAULTS = Request()


def compare(
    weights: Weights,
    plan: str,
    baseline: str | None = None,
    by: By = "op",
    request: Request = DEFAULTS,
    stage: Callable[[str], None] = lambda name: None,
    tick: Callable[[], None] = lambda: None,
    trace: Path | None = None,
) -> Comparison:
    """With no baseline, `plan` is laid over the device's default one. `request` says what the model is to work on."""
    request = replace(request, model=weights.checkpoint.name, random_weights=weights.checkpoint.random)
    command = command_for([*filter(None, [baseline]), plan], by, request)
    if baseline is None:
        baseline = EDITION.gpu_baseline if weights.device.type == "cuda" else "torch"
        plan = plan if plan.partition(",")[0].strip() == baseline else f"{baseline},{plan}"
    on_gpu = weights.device.type == "cuda"
    if on_gpu:
        request = replace(request, new_tokens=request.new_tokens or NEW_TOKENS)
    task = new_task(request, task_of(weights), weights, not on_gpu)

    @cache
    def tables_of(text: str) -> Sequence[Ops]:
        return sketch(task.build, weights, Plan(text)).scopes

    for each in map(Plan, (baseline, plan)):
        each.check(tables := tables_of(each.text))
        if todo := each.unfinished(tables):
            task.notes.append(f"Still TODO in {each.text}, and so left out of it: {', '.join(todo)}.")
    swaps = find_swaps(baseline, plan, by, tables_of)
    waiting = {op for text in plans_of(baseline, swaps) for table in tables_of(text) for op in table.waiting_ops}
    mode = "untimed" if not on_gpu else "eager" if waiting or request.eager else "graph"
    task.prepare()
    both = Plan(f"{baseline},{plan}"), [*tables_of(baseline), *tables_of(plan)]
    failed = failed_kernels(*both, str(weights.device), stage)

    heading = task.new_row(plan)
    comparison = Comparison(
        describe_machine(weights.device, weights.dtype), command,
        heading.model, heading.task, heading.weights, heading.dtype, baseline, plan, by, mode,
        scopes=[table.scope for table in tables], notes=[*task.notes, *notes_on(mode, waiting, swaps)],
    )  # fmt: skip
    stage(f"{heading.model} on the baseline, {baseline}")
    workload = Workload(task, mode == "graph", tick)
    if not workload.script.tokens:
        raise UserError("the clips are silent, so the model has nothing to do")
    fill_in(comparison, Contender(workload, baseline), swaps, request.repeats or ROUNDS, stage)
    for row in comparison.rows:
        if reasons := [str(kernel) for kernel in failed if kernel.is_in(tables_of(row.kernels))]:
            row.status, row.failures = "FAIL", row.failures + reasons
    comparison.advice = advise(comparison, [kernel.op for kernel in failed])
    if trace:
        stage("Tracing")
        try:
            write_trace(workload.in_ranges(plan), on_gpu, trace)
        except (KernelError, RuntimeError):
            comparison.notes.append("No trace was written, since the plan does not run to its end.")
    return comparison


def fill_in(
    comparison: Comparison, base: Contender, swaps: Sequence[Swap], rounds: int, stage: Callable[[str], None]
) -> None:
    """Only the baseline stays from row to row, so memory does not grow with the number of swaps."""
    swapped: dict[Place, Cell] = {}
    for number, swap in enumerate(swaps, 1):
        stage(f"Swapping in {swap.name} ({number} of {len(swaps)})")
        try:
            row, cells = try_swap(base, swap, rounds)
        except UnavailableError:
            raise
        except UserError as error:
            row, cells = Trial(swap.name, swap.plan, "FAIL", [str(error)], swap.undone), []
        comparison.rows.append(row)
        swapped = {(cell.scope, cell.op): cell for cell in cells if cell.swapped} | swapped
        gc.collect()

    # The last row is the whole plan. Of its cells, those that were also swapped alone are shown as they were then.
    whole = {(cell.scope, cell.op): cell for cell in cells if cell.backend != UNFUSED and not cell.has_parts}
    comparison.cells = list((whole | swapped).values())
    if base.workload.on_gpu and not base.times:  # every swap failed before its race
        base.times = race({base: base.run}, base.workload.device, rounds)[base]
    comparison.rows.insert(0, row := base.row("baseline"))
    row.floor_share = floor_share(base.cells.values())


def command_for(plans: Sequence[str], by: By, request: Request) -> str:
    words = ["hw", "compare", *plans, "--by", by]
    for name, value in vars(request).items():
        if name != "task" and value != getattr(DEFAULTS, name):
            flag = "--rounds" if name == "repeats" else f"--{name.replace('_', '-')}"
            words += [flag] if value is True else [flag, str(value)]
    return join(words)


def plans_of(baseline: str, swaps: Sequence[Swap]) -> set[str]:
    return {baseline, *(swap.plan for swap in swaps), *(swap.control for swap in swaps)}


def notes_on(mode: str, waiting: set[str], swaps: Sequence[Swap]) -> Iterator[str]:
    if not any(swap.places for swap in swaps):
        yield "The two plans run the same code in every layer."
    if mode == "untimed":
        yield NO_TIMES
    elif waiting:
        yield f"No row uses a CUDA graph, since in some torch's {' and '.join(sorted(waiting))} waits for the GPU."
