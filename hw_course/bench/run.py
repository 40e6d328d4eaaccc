"""The benchmark, as a function. A plan says whose code runs each op; docs/plans.md gives the syntax.

>>> report = benchmark(Request("asr", plans=["tuned,softmax=my_kernels"]))
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

from hw_course.bench.first_wrong_call import find_first_wrong_call
from hw_course.bench.measure import Method, measure
from hw_course.bench.peers import measure_transformers
from hw_course.bench.request import Request, models, new_workload
from hw_course.bench.row import Row
from hw_course.check.in_plans import FailedKernel, failed_kernels
from hw_course.harness.child import Child, Progress, Stopped, ignore
from hw_course.harness.machine import ceilings, describe_machine
from hw_course.harness.model_workload import ModelWorkload
from hw_course.reports.report import FAIL, NOT_RUN, Report
from hw_kernels.backends import LIBRARY
from hw_kernels.edition import EDITION
from hw_kernels.errors import KernelError
from hw_kernels.plan import Ops, Plan


@dataclass(frozen=True)
class Job:
    """One workload, and the plans that run it."""

    workload: ModelWorkload
    asked_for: Sequence[str]

    @property
    def plans(self) -> list[str]:
        """A word error rate or a perplexity is judged against that of `torch`, so that plan comes first."""
        return list(dict.fromkeys(["torch", *self.asked_for] if self.workload.trained else self.asked_for))


def benchmark(
    request: Request, stage: Callable[[str], None] = ignore, tick: Callable[[], None] = ignore
) -> Report[Row]:
    """`stage` is told what is being measured, and `tick` is called at every step."""
    jobs = list(plan_jobs(request))
    check_plans(jobs)
    for job in jobs:
        job.workload.prepare()  # reads the audio or the text
    failed = check_kernels(jobs, stage)

    weights, on_gpu, progress = jobs[0].workload.weights, jobs[0].workload.on_gpu, Progress(stage, tick)
    repeats, graphs, portable = request.repeats or (5 if on_gpu else 1), not request.eager, request.portable and on_gpu
    method = Method(repeats, graphs, portable, ceilings(weights.device, weights.dtype))
    report = Report[Row](describe_machine(weights.device, weights.dtype), [])
    for job in jobs:  # each model has a child of its own, so only one model is in memory at a time
        if portable:
            job.workload.notes.append("Portable kernels: no dependent launch, and no TMA.")
        with Child(job.workload.load, progress) as child:
            report.rows += JobRunner(job, child, method, request.seconds(on_gpu), stage).rows(failed)
        if request.against_transformers and not job.workload.interpreted:
            with Child(progress=progress) as child:
                report.rows += child.call(measure_transformers, job.workload, repeats)
    return report


@dataclass(frozen=True)
class JobRunner:
    """Measures a job's plans in a child. Whatever a plan's kernels do, only that plan's row fails."""

    job: Job
    child: Child
    method: Method
    seconds: float
    stage: Callable[[str], None]

    def rows(self, failed: Sequence[FailedKernel]) -> list[Row]:
        rows = list[Row]()
        self._add_rows(self.job.plans, rows, failed)
        if self.job.workload.on_gpu:
            self._add_rows(rival_plans(self.job.plans, rows), rows, failed)
        return rows

    def _add_rows(self, plans: Sequence[str], rows: list[Row], failed: Sequence[FailedKernel]) -> None:
        workload = self.job.workload
        for text in plans:
            self.stage(f"{workload.weights.checkpoint.name} on {text}{' (shortened)' if workload.interpreted else ''}")
            plan = Plan(text)
            failing = [kernel for kernel in failed if kernel.is_in(workload.tables(plan))]
            if any(kernel.verdict.stopped for kernel in failing):  # it would only crash or hang again
                row = Row.empty(workload, text)
            else:
                row = self._measure(text, first_row=rows[0] if rows else None)
            rows.append(row)
            # On a GPU, a student's row is followed by a row that makes the same swaps with the worked answers.
            if plan.folders and workload.on_gpu and EDITION.answers and row.total_ms and row.status != FAIL:
                rows.append(self.child.call(partial(measure, as_example=True), text, self.method, seconds=self.seconds))
            for kernel in failing:
                row.fail(str(kernel))
                row.checks.append(kernel.command)
            if row.status == FAIL:
                self.child.close()  # a wrong kernel may have written over the weights

    def _measure(self, text: str, first_row: Row | None) -> Row:
        workload = self.job.workload
        row = Row.empty(workload, text)
        self.child.start()
        try:
            row = self.child.call(measure, text, self.method, seconds=self.seconds)
            workload.judge(row, first_row or row)  # if there are scores to judge, the first row is torch's
        except KernelError as error:
            row.fail(str(error))
            if isinstance(error, Stopped):
                return row
        if row.status == FAIL:
            self.stage("Looking for the first wrong call")
            with suppress(KernelError):  # the row already says what went wrong
                row.culprit = self.child.call(find_first_wrong_call, text, seconds=self.seconds)
        return row


def rival_plans(plans: Sequence[str], rows: Sequence[Row]) -> list[str]:
    """The plans to add on a GPU: `library` alone, and `library` with each student's kernels that ran and did not fail.

    The plan `torch` is so slow that no single kernel changes its time. In `library`, one good kernel does.
    """
    working = (Plan(row.kernels) for row in rows if row.kernels in plans and row.status not in (FAIL, NOT_RUN))
    called = {backend for row in rows for counts in row.calls.values() for backend in counts if counts[backend]}
    laid_over = [plan.over_library for plan in working if plan.over_library and plan.folders & called]
    return [text for text in dict.fromkeys([LIBRARY, *laid_over] if laid_over else []) if text not in plans]


def plan_jobs(request: Request) -> Iterator[Job]:
    """Without a GPU, the plans that hold kernels get a job of their own, shortened for the interpreter."""
    plans = request.plans_to_run
    with_kernels = [plan for plan in plans if Plan(plan).has_kernels]
    for task, weights in models(request):
        short = with_kernels if weights.device.type == "cpu" else []
        if (full := [plan for plan in plans if plan not in short]) or request.against_transformers:
            yield Job(new_workload(request, task, weights, interpreted=False), full)
        if short:
            yield Job(new_workload(request, task, weights, interpreted=True), short)


def check_plans(jobs: Sequence[Job]) -> None:
    """Each rule of a plan, such as `softmax=my_kernels`, must change at least one model of the run."""
    for plan, tables in plans_and_tables(jobs):
        plan.check(tables)


def check_kernels(jobs: Sequence[Job], stage: Callable[[str], None]) -> list[FailedKernel]:
    """This comes before any weights are loaded, so that the checker has all of the GPU's memory."""
    device = str(jobs[0].workload.weights.device)
    failed = (each for plan, tables in plans_and_tables(jobs) for each in failed_kernels(plan, tables, device, stage))
    return list({(each.folder, each.op): each for each in failed}.values())


def plans_and_tables(jobs: Sequence[Job]) -> Iterator[tuple[Plan, list[Ops]]]:
    """Each plan, with the table of ops of each layer of every model that it runs in."""
    for plan in map(Plan, dict.fromkeys(text for job in jobs for text in job.plans)):
        yield plan, [table for job in jobs if plan.text in job.plans for table in job.workload.tables(plan)]
