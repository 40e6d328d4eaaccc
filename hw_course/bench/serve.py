"""`hw bench serve`: many requests of unequal lengths arrive at once, and a server answers them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import pairwise
from math import inf

import numpy as np
import torch
from torch import Tensor

from hw_course.bench.peers import serve_with_transformers
from hw_course.bench.request import SMALL_MODEL, Request
from hw_course.bench.run import Job, check_kernels, check_plans
from hw_course.harness.child import Child, Progress, ignore
from hw_course.harness.in_child import tick
from hw_course.harness.machine import Ceilings, ceilings, describe_machine
from hw_course.harness.serving_workload import ServingWorkload
from hw_course.harness.timing import Clock, time_runs
from hw_course.reports.report import FAIL, PASS, Report
from hw_kernels.errors import KernelError, UnavailableError, UsageError
from hw_kernels.plan import Plan
from hw_llm_decode.generate import DEFAULT_MODEL, LanguageModel
from hw_llm_decode.graphs import Replays
from hw_llm_decode.loading import choose_device, default_plan
from hw_llm_decode.serving.server import Server

CHECKED_REQUESTS, TOP, LEAST_AGREEMENT = 2, 5, 0.8  # in 16 bits, a near tie may go either way
WARM_UPS = 2  # the cache grows in the first run, so the graphs of its early passes are recorded again in the second
PATIENCE = 4  # on a GPU, transformers is stopped when it has taken this many times as long as the fastest plan


@dataclass
class Stay:
    """One request's time in one seat. A request that is put back has several stays."""

    request: int
    seat: int
    start_ms: float
    end_ms: float


@dataclass
class ServingRow:
    model: str
    weights: str
    kernels: str
    requests: int
    batch: int
    status: str = PASS
    tokens_per_s: float | None = None
    fixed_batch_tokens_per_s: float | None = None
    floor_tokens_per_s: float | None = None
    idle_share: float | None = None  # of the time, in which the GPU waited for the host
    first_token_ms: float | None = None
    first_token_p99_ms: float | None = None
    between_tokens_ms: float | None = None
    between_tokens_p99_ms: float | None = None
    stays: list[Stay] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def benchmark_serving(
    request: Request, stage: Callable[[str], None] = ignore, tick: Callable[[], None] = ignore
) -> Report[ServingRow]:
    """`request.limit` is the number of requests, and `request.batch` the number of seats; 1 asks for the default."""
    if request.data or request.language:
        raise UsageError("`hw bench serve` makes its own requests, and has no --data or --language")
    on_gpu = (device := choose_device(request.device)).type == "cuda"
    is_small = not (request.model or on_gpu)
    weights = request.open(SMALL_MODEL if is_small else request.model or DEFAULT_MODEL, random=is_small)
    count, seats, prompt, answer = (256, 256, 1024, 1024) if on_gpu else (12, 4, 40, 20)
    workload = ServingWorkload(
        weights,
        batch=request.batch if request.batch > 1 else seats,
        new_tokens=request.new_tokens or answer,
        limit=request.limit or count,
        prompt_tokens=request.prompt_tokens or prompt,
        variant=request.variant,
    )
    job = Job(workload, request.plans or [default_plan(device)])
    check_plans([job])
    workload.prepare()
    failed = check_kernels([job], stage)

    report = Report[ServingRow](describe_machine(device, weights.dtype), [])
    kind, limits = workload.description["weights"], ceilings(device, weights.dtype)
    new_row = partial(ServingRow, weights.checkpoint.name, kind, requests=len(workload.prompts), batch=workload.batch)
    with Child(workload.load, Progress(stage, tick)) as child:
        for text in job.asked_for:
            stage(f"{weights.checkpoint.name} on {text}")
            row = new_row(text)
            row.failures = [str(kernel) for kernel in failed if kernel.is_in(workload.tables(Plan(text)))]
            if not row.failures:
                child.start()
                try:
                    row = child.call(measure, row, not request.eager, limits, seconds=request.seconds(on_gpu))
                except KernelError as error:
                    row.failures = [str(error)]
            report.rows.append(replace(row, status=FAIL if row.failures else PASS))
    if request.against_transformers:
        stage(f"{weights.checkpoint.name} on transformers")
        best = max(row.tokens_per_s or 0 for row in report.rows)
        report.rows.append(row := new_row("transformers", status="PEER"))
        measure_peer(workload, row, best / PATIENCE if on_gpu else 0, Progress(stage, tick))
    return report


def measure_peer(workload: ServingWorkload, row: ServingRow, least_rate: float, progress: Progress) -> None:
    """transformers is stopped as soon as it is certain to make fewer tokens a second than `least_rate`."""
    tokens = sum(workload.lengths)
    try:
        with Child(progress=progress) as child:
            ms = child.call(serve_with_transformers, workload, 1e3 * tokens / least_rate if least_rate else inf)
    except UnavailableError as error:
        row.notes.append(str(error))
        return
    if ms is None:
        row.notes.append(f"transformers was stopped, because it makes fewer than {least_rate:,.0f} tokens a second.")
    else:
        row.tokens_per_s = 1e3 * tokens / ms


def measure(workload: ServingWorkload, row: ServingRow, graphs: bool, limits: Ceilings | None) -> ServingRow:
    model = workload.build(workload.weights, Plan(row.kernels, graphs=graphs))
    model.stops = frozenset()  # so that every plan does the same work
    server = Server(model, workload.batch, reuse=False)  # otherwise the warm-up would leave the prompts in the cache
    if workload.on_gpu:
        for _ in range(WARM_UPS):
            served(server, workload)
    passes = server.session.replay = TimedReplays(server.session.replay)
    sequences, arrivals, row.stays = served(server, workload)
    total_ms = max(times[-1] for times in arrivals)
    row.tokens_per_s = 1e3 * sum(workload.lengths) / total_ms
    if limits:
        row.floor_tokens_per_s = 1e3 * sum(workload.lengths) / workload.floor_ms(model.decoder, limits)
        row.idle_share = 1 - passes.busy_ms / total_ms if server.session.graphed else None
    row.first_token_ms, row.first_token_p99_ms = percentiles([times[0] for times in arrivals])
    if gaps := [later - earlier for times in arrivals for earlier, later in pairwise(times)]:
        row.between_tokens_ms, row.between_tokens_p99_ms = percentiles(gaps)
    del server, passes

    if workload.variant.cache_pages is None:  # a fixed batch cannot wait for pages
        timing, _ = time_runs(lambda: in_fixed_batches(model, workload), workload.weights.device, 1 + workload.on_gpu)
        row.fixed_batch_tokens_per_s = 1e3 * sum(workload.lengths) / timing.runs_ms[-1]
    if (share := agreement(model.with_plan("torch"), workload, sequences)) < LEAST_AGREEMENT:
        row.failures.append(f"only {share:.0%} of the tokens are among the {TOP} that `torch` finds most likely")
    return row


class TimedReplays(Replays[Tensor]):
    """The same graphs, with a mark before and after each pass. A pass that is not a graph counts as idle time."""

    def __init__(self, replays: Replays[Tensor]) -> None:
        super().__init__(replays.model)
        self.kept, self.pool, self.clock = replays.kept, replays.pool, Clock(replays.model.weights.device)

    def __call__(self, function: Callable[..., Tensor], *arguments: Tensor) -> Tensor:
        self.clock.mark()
        result = super().__call__(function, *arguments)
        self.clock.mark()
        return result

    @property
    def busy_ms(self) -> float:
        return sum(self.clock.ms_between(mark, mark + 1) for mark in range(1, len(self.clock.marks), 2))


def served(server: Server, workload: ServingWorkload) -> tuple[list[list[int]], list[list[float]], list[Stay]]:
    """Each request's tokens, the time at which each token of its answer arrived, and who held which seat when."""
    requests = {server.add(*each): n for n, each in enumerate(zip(workload.prompts, workload.lengths, strict=True))}
    arrivals: list[list[float]] = [[] for _ in requests]
    stays, seated = list[Stay](), dict[int, Stay]()
    clock, before = Clock(), 0.0  # the host's time, because a token has arrived when the host has it
    while server.is_busy:
        changed, now = server.step(), clock.ms_so_far()
        for request in changed:
            if request.error:
                raise KernelError(request.error)
            times = arrivals[requests[request]]
            times += [now] * (len(request.tokens) - request.prompt_length - len(times))
        for request in (*changed, *server.scheduler.running.values()):
            stay = seated.get(number := requests[request])
            if stay is None or stay.end_ms < before or stay.seat != request.seat:
                stays.append(stay := Stay(number, request.seat, before, now))
            seated[number], stay.end_ms = stay, now
        before = now
        tick()
    return [request.tokens for request in requests], arrivals, stays


def in_fixed_batches(model: LanguageModel, workload: ServingWorkload) -> None:
    """The same requests without a server: each batch runs until its longest answer has ended."""
    for first in range(0, len(workload.prompts), workload.batch):
        batch = slice(first, first + workload.batch)
        with model.begin(workload.prompts[batch]) as session:
            session.collect(session.stream(max(workload.lengths[batch]), watch=tick))


def agreement(reference: LanguageModel, workload: ServingWorkload, sequences: Sequence[list[int]]) -> float:
    """The share of the timed run's tokens that the reference, given the same earlier tokens, finds likely."""
    hits = []
    for prompt, tokens in zip(workload.prompts[-CHECKED_REQUESTS:], sequences[-CHECKED_REQUESTS:], strict=True):
        likely = reference.score(tokens[:-1])[len(prompt) - 1 :].topk(TOP).indices.cpu()
        hits.append((likely == torch.tensor(tokens[len(prompt) :])[:, None]).any(dim=1))
    return torch.cat(hits).float().mean().item()


def percentiles(times: Sequence[float]) -> list[float]:
    """The median, and the 99th percentile."""
    return list(np.percentile(times, [50, 99]).tolist())
