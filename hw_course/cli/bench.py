"""hw bench"""

from enum import StrEnum
from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import console, print_json, working
from hw_course.harness.child import warm_up
from hw_course.reports.terminal import show
from hw_kernels.errors import UsageError

BENCHMARKS = ("asr", "llm", "ops", "serve")


class Peer(StrEnum):
    transformers = "transformers"


def bench(
    which: Annotated[
        str | None, Argument(help="asr, llm, serve, or ops to time each op alone.", show_default="asr and llm")
    ] = None,
    model: options.Model = None,
    kernels: Annotated[
        list[str] | None,
        Option(
            help="A plan; give it again for more.",
            show_default="torch, example, tuned; in a handout, torch, my_kernels",
        ),
    ] = None,
    data: options.Data = None,
    limit: options.Limit = None,
    batch: options.Batch = 1,
    random_weights: options.RandomWeights = False,
    against: Annotated[Peer | None, Option(help="Add this library's rows.")] = None,
    prompt_tokens: options.PromptTokens = None,
    new_tokens: Annotated[int | None, Option(min=1, show_default="64; fewer on a CPU")] = None,
    repeats: Annotated[int | None, Option(min=1, help="Timed runs.", show_default="5; on a CPU, 1")] = None,
    eager: options.Eager = False,
    portable: Annotated[bool, Option("--portable", help="Leave out dependent launch and TMA.")] = False,
    op: Annotated[list[str] | None, Option(help="With `ops`: an op to time.", show_default="all")] = None,
    language: options.Language = None,
    weights: options.Weights = None,
    attention: options.Attention = None,
    sparse: options.Sparse = None,
    cache_pages: options.CachePages = None,
    timeout: options.Timeout = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    slurm: Annotated[bool, Option("--slurm", help="Fetch the weights here, and run on a cluster's GPU node.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="List how often each op was called.")] = False,
    as_json: options.Json = False,
) -> int:
    """Measure the accuracy and the speed of plans in whole models."""
    if which not in (None, *BENCHMARKS):
        raise UsageError(
            f"there is no benchmark '{which}'; choose from {', '.join(BENCHMARKS)}, and give a plan with --kernels"
        )
    warm_up()
    from hw_course.bench.next_step import next_step
    from hw_course.bench.on_slurm import benchmark_on_slurm, benchmark_ops_on_slurm
    from hw_course.bench.ops import benchmark_ops
    from hw_course.bench.request import Request
    from hw_course.bench.run import benchmark
    from hw_course.bench.serve import benchmark_serving
    from hw_course.bench.show import benchmark_document, ops_document
    from hw_course.bench.show_serving import serving_document
    from hw_kernels.plan import Plan
    from hw_llm_decode.serving.policies import whose_policies

    if op and which != "ops":
        raise UsageError("--op is for `hw bench ops`")
    if which == "ops":
        with working() as activity:
            time_ops = benchmark_ops_on_slurm if slurm else benchmark_ops
            timings = time_ops(kernels or (), op or (), device, dtype, activity.stage, timeout)
        if as_json:
            print_json(timings.as_json())
        else:
            show(ops_document(timings), console())
        return timings.exit_code

    request = Request(
        task=which,
        model=model,
        plans=kernels or (),
        data=data,
        limit=limit,
        batch=batch,
        random_weights=random_weights,
        against_transformers=against is not None,
        device=device,
        dtype=dtype,
        language=language,
        prompt_tokens=prompt_tokens,
        new_tokens=new_tokens,
        repeats=repeats,
        eager=eager,
        portable=portable,
        weights=weights,
        attention=attention,
        sparse=sparse,
        cache_pages=cache_pages,
        timeout=timeout,
    )
    if which == "serve":
        if slurm or portable or repeats:
            raise UsageError("`hw bench serve` has no --slurm, --portable or --repeats")
        with working() as activity:
            served = benchmark_serving(request, activity.stage, activity.tick)
        for row in served.rows:
            if row.tokens_per_s and row.status != "PEER":  # the benchmark shares no prefixes, and has no drafts
                row.notes += whose_policies(Plan(row.kernels), unused=("prefix_table", "accept_draft"))
        if as_json:
            print_json(served.as_json())
        else:
            show(serving_document(served), console())
        return served.exit_code

    with working() as activity:
        report = (
            benchmark_on_slurm(request, activity.stage) if slurm else benchmark(request, activity.stage, activity.tick)
        )
    if as_json:
        print_json(report.as_json())
    else:
        show(benchmark_document(report, verbose), console())
        print(f"\n{next_step(report, request.plans_to_run)}")
    return report.exit_code
