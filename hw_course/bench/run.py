"""The benchmark, as a function.

>>> report = benchmark(Request("asr", plans=["tuned,softmax=my_kernels"]))
"""

import gc
from collections.abc import Callable, Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass
from pathlib import Path

from hw_asr import transcribe
from hw_course.bench.culprit import find_culprit
from hw_course.bench.machine import describe_machine
from hw_course.bench.measure import measure
from hw_course.bench.peers import measure_transformers
from hw_course.bench.report import Report, Row
from hw_course.bench.tasks import Speech, Task, Text
from hw_course.check.in_plans import FailedKernel, failed_kernels
from hw_kernels.backends import has_triton
from hw_kernels.cards import assume, installed_card
from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError, UserError
from hw_kernels.plan import Ops, Plan
from hw_llm_decode import generate
from hw_llm_decode.loading import open_weights, sketch
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

SMALL_MODEL = "small-mla-moe"
KERNEL_PLANS = (*EDITION.answers, *EDITION.folders)


@dataclass(frozen=True)
class Request:
    """What to measure. Whatever is None is chosen to suit the machine."""

    task: str | None = None  # "asr" or "llm"; by default what the model or the data is for, or else both
    model: str | None = None
    plans: Sequence[str] = ()
    data: Path | None = None
    limit: int | None = None
    batch: int = 1
    random_weights: bool = False
    against_transformers: bool = False
    device: str | None = None
    dtype: str | None = None
    language: str | None = None
    prompt_tokens: int | None = None
    new_tokens: int | None = None
    repeats: int | None = None
    eager: bool = False  # without CUDA graphs
    portable: bool = False  # without what only newer cards have
    # For a language model: the options of the same names.
    weights: str | None = None
    attention: str | None = None
    sparse: str | None = None
    cache_pages: int | None = None

    @property
    def variant(self) -> Variant:
        return Variant.parse(self.attention, self.sparse, self.cache_pages)

    @property
    def plans_to_run(self) -> list[str]:
        return list(self.plans) or ["torch", *(KERNEL_PLANS if has_triton() else ())]

    def open(self, model: str, random: bool = False) -> Weights:
        return open_weights(model, self.device, self.dtype, random or self.random_weights, self.weights)


@dataclass(frozen=True)
class Job:
    task: Task
    plans: list[str]
    interpreted: bool = False


def benchmark(
    request: Request, stage: Callable[[str], None] = lambda name: None, tick: Callable[[], None] = lambda: None
) -> Report:
    """`stage` is told what is being measured, and `tick` is called at every step."""
    jobs = list(plan_jobs(request))
    check_plans(jobs)
    for job in jobs:
        job.task.prepare()
    failed = check_kernels(jobs, stage)

    device, dtype = jobs[0].task.weights.device, jobs[0].task.weights.dtype
    repeats = request.repeats or (5 if device.type == "cuda" else 1)
    report = Report(describe_machine(device, dtype), [])
    for job in jobs:
        portable = request.portable and device.type == "cuda"
        job.task.notes += ["Portable kernels: no dependent launch, and no TMA."] * portable
        with assume(installed_card(device).portable()) if portable else nullcontext():
            report.rows.extend(measure_job(job, failed, not request.eager, repeats, stage, tick))
        job.task.weights.made.clear()  # one model in memory at a time
        gc.collect()
        if request.against_transformers and not job.interpreted:
            report.rows.extend(measure_transformers(job.task, repeats, stage))
    return report


def measure_job(
    job: Job,
    failed: Sequence[FailedKernel],
    graphs: bool,
    repeats: int,
    stage: Callable[[str], None],
    tick: Callable[[], None],
) -> list[Row]:
    task, rows = job.task, list[Row]()
    for text in job.plans:
        stage(f"{task.weights.checkpoint.name} on {text}{' (shortened)' * job.interpreted}")
        plan = Plan(text, graphs=graphs)
        rows.append(row := measure(task, plan, repeats, tick))
        if task.trained:
            task.judge(row, baseline=rows[0])
        if row.status == "FAIL":
            stage("Looking for the first wrong call")
            row.culprit = find_culprit(task, text)
        elif "example" in EDITION.answers and plan.folders and task.weights.device.type == "cuda":
            rows.append(measure(task, plan.as_example(), repeats, tick))
        for kernel in failed:
            if kernel.is_in(sketch(task.build, task.weights, plan).scopes):
                row.fail(str(kernel))
                row.checks.append(kernel.command)
    return rows


def plan_jobs(request: Request) -> Iterator[Job]:
    """Without a GPU, the plans that hold kernels get a job of their own, cut down for the interpreter."""
    plans = request.plans_to_run
    with_kernels = [plan for plan in plans if Plan(plan).has_kernels]
    for name, weights in models(request):
        short = with_kernels if weights.device.type == "cpu" else []
        if (full := [plan for plan in plans if plan not in short]) or request.against_transformers:
            yield job(new_task(request, name, weights, interpreted=False), full)
        if short:
            task = new_task(request, name, weights, interpreted=True)
            yield job(task, short, interpreted=True)


def job(task: Task, plans: Sequence[str], interpreted: bool = False) -> Job:
    """Scores on trained weights are judged against torch's, so that plan comes first."""
    return Job(task, list(dict.fromkeys([*(["torch"] if task.trained else []), *plans])), interpreted)


def models(request: Request) -> Iterator[tuple[str, Weights]]:
    name = request.task
    if request.data:
        if not request.data.exists():
            raise UserError(f"{request.data}: no such file or folder")
        if request.random_weights:
            raise UsageError("random weights have no accuracy to measure on --data; leave out one of the two")
        name = name or ("asr" if request.data.is_dir() else "llm")
    if request.model:
        weights = request.open(request.model)
        yield name or task_of(weights), weights
        return
    if request.weights == "fp8" or request.variant != AS_PUBLISHED:
        name = name or "llm"
    for each, default in (("asr", transcribe.DEFAULT_MODEL), ("llm", generate.DEFAULT_MODEL)):
        if name in (None, each):
            yield each, request.open(default)


def one_model(request: Request) -> Weights:
    """Speech, unless the request is for text. On a CPU the default language model is the small one."""
    name, weights = next(models(request))
    return new_task(request, name, weights, interpreted=weights.device.type == "cpu").weights


def task_of(weights: Weights) -> str:
    return "asr" if weights.checkpoint.config.get("model_type") in transcribe.FAMILIES else "llm"


def new_task(request: Request, name: str, weights: Weights, interpreted: bool) -> Task:
    on_cpu = weights.device.type == "cpu"
    prompt_tokens, new_tokens = (20, 4) if interpreted else (64, 16) if on_cpu else (512, 64)
    prompt_tokens, new_tokens = request.prompt_tokens or prompt_tokens, request.new_tokens or new_tokens
    limit, shortened = request.limit or (1 if interpreted else None), []
    if name == "llm" and interpreted and not (request.model or request.data or request.attention):
        weights = request.open(SMALL_MODEL, random=True)
        shortened.append("a small MLA/MoE model")
    if limit != request.limit and not weights.checkpoint.random:
        shortened.append("the first clip" if name == "asr" else "the first window of text")
    if on_cpu and name == "llm" and not request.prompt_tokens:
        shortened.append(f"a prompt of {prompt_tokens} tokens")
    if on_cpu and (name == "llm" or weights.checkpoint.random) and not request.new_tokens:
        shortened.append(f"{new_tokens} new tokens")

    who = "the interpreter" if interpreted else "a CPU"
    notes = [f"Shortened for {who}: {', '.join(shortened)}."] if shortened else []
    if name == "asr":
        if request.variant != AS_PUBLISHED:
            raise UsageError("--attention, --sparse and --cache-pages are for language models")
        return Speech(weights, request.batch, new_tokens, request.data, limit, notes, request.language)
    return Text(weights, request.batch, new_tokens, request.data, limit, notes, prompt_tokens, request.variant)


def check_plans(jobs: Sequence[Job]) -> None:
    """A rule need not touch every model of the run, but it must touch one."""
    for plan, tables in plans_and_tables(jobs):
        plan.check(tables)


def check_kernels(jobs: Sequence[Job], stage: Callable[[str], None]) -> list[FailedKernel]:
    """This comes before any weights are loaded, so that the checker has the card's memory to itself."""
    device = str(jobs[0].task.weights.device)
    failed = (each for plan, tables in plans_and_tables(jobs) for each in failed_kernels(plan, tables, device, stage))
    return list({(each.folder, each.op): each for each in failed}.values())


def plans_and_tables(jobs: Sequence[Job]) -> Iterator[tuple[Plan, list[Ops]]]:
    """Each plan, bound to every model that it is to run in."""
    for text in dict.fromkeys(plan for job in jobs for plan in job.plans):
        plan = Plan(text)
        sketches = [sketch(job.task.build, job.task.weights, plan) for job in jobs if text in job.plans]
        yield plan, [scope for model in sketches for scope in model.scopes]
