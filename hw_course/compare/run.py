"""The comparison, as a function.

>>> weights = open_weights("whisper-tiny")
>>> compare(weights, "my_kernels", by="layer").advice[0].text
"""

import math
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from shlex import join

from hw_course.bench.request import Request, new_workload, task_of
from hw_course.check.in_plans import FailedKernel, failed_kernels
from hw_course.compare.ablation import Ablation
from hw_course.compare.advice import advise
from hw_course.compare.columns import row_in_brief
from hw_course.compare.result import Cell, Comparison, Trial
from hw_course.compare.swaps import By, Place, Swap, find_swaps, in_first_layers
from hw_course.compare.time_limit import OutOfTime, TimeLimit
from hw_course.harness.child import Child, Progress, ignore
from hw_course.harness.machine import ceilings, describe_machine
from hw_course.profile.chips import chip_named
from hw_course.reports.report import FAIL, NOT_RUN
from hw_kernels.backends import LIBRARY, is_built_in
from hw_kernels.edition import EDITION
from hw_kernels.errors import UnavailableError, UserError
from hw_kernels.files import has_triton
from hw_kernels.plan import UNFUSED, Ops, Plan
from hw_llm_decode.weights import Weights

NO_TIMES = (
    "No time is measured: without a GPU, kernels run in an interpreter whose speed says nothing about a card's. "
    "Bytes are counted with the interpreter's tiles, which are larger than a card's."
)
FIRST_LAYERS = (
    "Shortened for the interpreter: each op is swapped into one layer of the encoder and one of the decoder, and every "
    "figure is for that swap. --every-layer swaps it everywhere, and takes longer."
)
ROW_SECONDS = 3  # without a GPU, what a row takes beside its kernels: PyTorch's ops, and judging the results
NEW_TOKENS = 16  # fewer than the benchmark's, since every row is also traced, launch by launch
ROUNDS = 15
DEFAULTS = Request()


def compare(
    weights: Weights,
    plan: str,
    baseline: str | None = None,
    by: By = "op",
    request: Request = DEFAULTS,
    stage: Callable[[str], None] = ignore,
    tick: Callable[[], None] = ignore,
    trace: Path | None = None,
    card: str | None = "h100",
    every_layer: bool = True,
    say: Callable[[str], None] = ignore,
    time_limit: float = math.inf,
) -> Comparison:
    """With no baseline, `plan` is laid over the device's default baseline. `request` says what the model works on.

    Without a GPU, times are predicted for `card`, unless it is None. Unless `every_layer` is true, the long run of a
    speech model is shortened there too, and its checks and rows then get `time_limit` seconds in all. `say` gets a line
    with the expected wait, and a line for each finished row.
    """
    on_gpu = weights.device.type == "cuda"
    chip = chip_named(card) if card else None
    request = replace(request, model=weights.checkpoint.name, random_weights=weights.checkpoint.random)
    command = command_for([baseline, plan] if baseline else [plan], by, request)
    rival, given = None, plan
    if baseline is None:
        baseline = default_baseline(plan, on_gpu)
        rival = Plan(plan).over_library if on_gpu and baseline != LIBRARY else None
        plan = plan if plan.partition(",")[0].strip() == baseline else f"{baseline},{plan}"
    if on_gpu:
        request = replace(request, new_tokens=request.new_tokens or NEW_TOKENS)
    workload = new_workload(request, task_of(weights), weights, interpreted=not on_gpu)

    @cache
    def tables_of(text: str) -> Sequence[Ops]:
        return workload.tables(Plan(text))

    for each in map(Plan, (baseline, plan)):
        each.check(tables := tables_of(each.text))
        if todo := each.unfinished(tables):
            workload.notes.append(f"Still TODO in {each.text}, and so left out of it: {', '.join(todo)}.")
    swaps = find_swaps(baseline, plan, by, tables_of)
    names_layers, is_shortened = any(rule.scope for rule in Plan(plan).rules), False
    if not on_gpu and workload.task == "asr" and by == "op" and not names_layers:
        if every_layer:
            command += " --every-layer"
        else:
            swaps, is_shortened = [in_first_layers(swap, baseline, tables_of) for swap in swaps], True
            workload.notes.append(FIRST_LAYERS)
    waiting = {op for text in plans_of(baseline, swaps) for table in tables_of(text) for op in table.waiting_ops}
    mode = "untimed" if not on_gpu else "eager" if waiting or request.eager else "graph"
    workload.prepare()
    both = Plan(f"{baseline},{plan}"), [*tables_of(baseline), *tables_of(plan)]
    limit = TimeLimit(time_limit if is_shortened else math.inf)
    failed = failed_within(limit, *both, str(weights.device), stage)
    failing = {text: [each for each in failed if each.is_in(tables_of(text))] for text in plans_of(baseline, swaps)}
    if stopped := [kernel for kernel in failing[baseline] if kernel.verdict.stopped]:
        raise UserError(f"the baseline cannot run, because {stopped[0]}")

    comparison = Comparison(
        machine=describe_machine(weights.device, weights.dtype),
        rows=[],
        command=command,
        **workload.description,
        baseline=baseline,
        kernels=plan,
        by=by,
        mode=mode,
        scopes=[table.scope for table in tables],
        notes=[*workload.notes, *notes_on(workload.task, mode, waiting, swaps)],
    )
    stage(f"{comparison.model} on the baseline, {baseline}")
    limits, seconds = ceilings(weights.device, weights.dtype), request.seconds(on_gpu)
    setup = partial(Ablation, workload, baseline, mode == "graph", request.repeats or ROUNDS, limits)
    with Child(setup, Progress(stage, tick)) as child, ExitStack() as background:
        began = time.monotonic()
        child.start(seconds)
        limit.end += time.monotonic() - began  # this may have been a download
        if chip := chip if not on_gpu and has_triton() else None:
            from hw_course.compare.forecast import add_forecasts, forecasting

            plans = [
                baseline,
                *(text for swap in swaps if not failing[swap.plan] for text in (swap.plan, swap.control)),
            ]
            forecasts = background.enter_context(forecasting(plans, request, chip, weights, limit))
        if not on_gpu:
            wait = ROW_SECONDS * len(swaps) + child.call(Ablation.interpreter_seconds, swaps, seconds=seconds)
            say(f"The rows will take roughly {math.ceil(wait / 60)} min, or longer if this machine is busy.")
        if left_out := fill_in(comparison, child, swaps, failing, seconds, limit, stage, say):
            comparison.notes.append(
                f"The time limit of {time_limit:g} s was reached, so these rows were not run: {', '.join(left_out)}. "
                f"`{join(['hw', 'compare', baseline, given])}` names the baseline, and so has no time limit."
            )
        if trace and comparison.rows[-1].launches is None:  # the last row is the whole plan
            comparison.notes.append("No trace was written, since the plan does not run to its end.")
        elif trace:
            stage("Tracing")
            child.call(Ablation.trace, swaps[-1].plan, trace, seconds=seconds)
        if rival and swaps[-1].places and comparison.rows[-1].status != FAIL:
            stage(f"Laying your kernels over {LIBRARY}")
            comparison.over_library = rows_over_library(child, find_swaps(LIBRARY, rival, by, tables_of)[-1], seconds)
        if chip:
            add_forecasts(comparison, swaps, forecasts, chip, stage)
    comparison.advice = advise(comparison, [kernel.op for kernel in failed])
    return comparison


def failed_within(
    limit: TimeLimit, plan: Plan, tables: Sequence[Ops], device: str, stage: Callable[[str], None]
) -> list[FailedKernel]:
    """A kernel that hangs is slow to check. So under a limit, a few are checked at a time, while there is time."""
    ops = list(
        dict.fromkeys(op for table in tables for op, slot in table.slots.items() if slot.backend in plan.folders)
    )
    at_a_time = (os.cpu_count() or 1) if math.isfinite(limit.end) else len(ops)
    failed, longest = list[FailedKernel](), 0.0
    while ops and limit.left > longest:
        now, ops, began = ops[:at_a_time], ops[at_a_time:], time.monotonic()
        narrowed = [replace(table, slots={op: table.slots[op] for op in now if op in table.slots}) for table in tables]
        failed += failed_kernels(plan, narrowed, device, stage)
        longest = max(longest, time.monotonic() - began)
    if ops:
        limit.use_up()  # no row may pass with a kernel that was not checked
    return failed


def default_baseline(plan: str, on_gpu: bool) -> str:
    """A plan that starts with `library` is compared with it. In a handout, the same is true of `torch`."""
    first, has_library = plan.partition(",")[0].strip(), is_built_in(LIBRARY)
    if first == LIBRARY and "," in plan and has_library:
        return LIBRARY
    if not on_gpu or (EDITION.gpu_baseline == LIBRARY and (first == "torch" or not has_library)):
        return "torch"
    return EDITION.gpu_baseline


def rows_over_library(child: Child, swap: Swap, seconds: float) -> list[Trial]:
    try:
        rows: list[Trial] = child.call(Ablation.try_in, LIBRARY, swap, seconds=seconds)
    except UnavailableError:
        raise
    except UserError as error:
        rows = [Trial(swap.name, swap.plan, FAIL, [str(error)])]
    return [replace(row, name=row.kernels) for row in rows]


def fill_in(
    comparison: Comparison,
    child: Child,
    swaps: Sequence[Swap],
    failing: Mapping[str, list[FailedKernel]],
    seconds: float,
    limit: TimeLimit,
    stage: Callable[[str], None],
    say: Callable[[str], None],
) -> list[str]:
    """Whatever a swap's kernels do, only that swap's row fails. `failing` has the checker's failures in each plan.

    Returns the names of the rows for which there was no time.
    """
    swapped: dict[Place, Cell] = {}
    left_out = []
    # On a GPU, the baseline is timed along with every row. Without one, its row is known already.
    baseline = None if comparison.timed else child.call(Ablation.baseline_row, seconds=seconds)
    child.progress = replace(child.progress or Progress(), wait=limit.enforce)
    for number, swap in enumerate(swaps, 1):
        row, cells = Trial(swap.name, swap.plan, FAIL, undone=swap.undone), list[Cell]()
        try:
            if not any(kernel.verdict.stopped for kernel in failing[swap.plan]):  # it would only crash or hang again
                limit.enforce()
                stage(f"Swapping in {swap.name} ({number} of {len(swaps)})")
                row, cells = child.call(Ablation.try_swap, swap, seconds=seconds)
        except OutOfTime:
            row.status = NOT_RUN
            left_out.append(swap.name)
        except UnavailableError:
            raise
        except UserError as error:
            row.failures.append(str(error))
        comparison.rows.append(with_failures(row, failing[row.kernels]))
        say(row_in_brief(comparison.rows[-1]))
        swapped = {(cell.scope, cell.op): cell for cell in cells if cell.swapped} | swapped

    # The last row is the whole plan. A cell that was also swapped alone is shown as it was measured then.
    whole = {(cell.scope, cell.op): cell for cell in cells if cell.backend != UNFUSED and not cell.has_parts}
    comparison.cells = list((whole | swapped).values())
    baseline = baseline or child.call(Ablation.baseline_row, seconds=seconds)
    comparison.rows.insert(0, with_failures(baseline, failing[baseline.kernels]))
    return left_out


def with_failures(row: Trial, kernels: Sequence[FailedKernel]) -> Trial:
    return replace(row, status=FAIL, failures=[*row.failures, *map(str, kernels)]) if kernels else row


def command_for(plans: Sequence[str], by: By, request: Request) -> str:
    words = ["hw", "compare", *plans, "--by", by]
    for name, value in vars(request).items():
        if name != "task" and value != getattr(DEFAULTS, name):
            flag = "--rounds" if name == "repeats" else f"--{name.replace('_', '-')}"
            words += [flag] if value is True else [flag, str(value)]
    return join(words)


def plans_of(baseline: str, swaps: Sequence[Swap]) -> set[str]:
    return {baseline, *(swap.plan for swap in swaps), *(swap.control for swap in swaps)}


def notes_on(task: str, mode: str, waiting: set[str], swaps: Sequence[Swap]) -> Iterator[str]:
    if not any(swap.places for swap in swaps):
        yield "The two plans run the same code in every layer."
        if task == "asr":
            yield "This is a speech model. To compare the kernels of the language model, add --task llm."
    if mode == "untimed":
        yield NO_TIMES
    elif waiting:
        yield f"No row uses a CUDA graph, since in some rows torch's {' and '.join(sorted(waiting))} waits for the GPU."
