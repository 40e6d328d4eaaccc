"""hw compare"""

import math
from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.files import check_charts, check_destinations, save
from hw_course.cli.output import console, print_json, remark, working
from hw_course.harness.child import warm_up
from hw_course.reports.spreadsheet import as_csv
from hw_course.reports.terminal import show
from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError

PLAIN_SECONDS = 90  # with start-up and the baseline's run, a plain comparison on a CPU ends within two minutes


class By(StrEnum):
    op = "op"
    layer = "layer"


class TaskName(StrEnum):
    asr = "asr"
    llm = "llm"


def compare(
    plans: Annotated[
        list[str] | None,
        Argument(
            help=f"A baseline and a plan; or one plan, to lay over {options.DEFAULT_BASELINE}.",
            show_default=" ".join(EDITION.folders) or False,
        ),
    ] = None,
    by: Annotated[By, Option(help="Swap one op at a time, or one layer.")] = By.op,
    every_layer: Annotated[
        bool, Option("--every-layer", help="Without a GPU, swap each op into all of a speech model's layers.")
    ] = False,
    task: Annotated[TaskName | None, Option(help="Which default model to use.", show_default="asr")] = None,
    model: options.Model = None,
    random_weights: options.RandomWeights = False,
    data: options.Data = None,
    limit: options.Limit = None,
    batch: options.Batch = 1,
    prompt_tokens: options.PromptTokens = None,
    new_tokens: Annotated[int | None, Option(min=1, show_default="16; fewer on a CPU")] = None,
    rounds: Annotated[int | None, Option(min=5, help="Timed runs of each row.", show_default="15")] = None,
    eager: options.Eager = False,
    language: options.Language = None,
    weights: options.Weights = None,
    attention: options.Attention = None,
    sparse: options.Sparse = None,
    cache_pages: options.CachePages = None,
    card: Annotated[str, Option(help=f"Without a GPU, the card to predict times for: {options.CARDS}.")] = "h100",
    predict: Annotated[bool, Option(help="Without a GPU, also predict times.")] = True,
    timeout: options.Timeout = None,
    device: options.Device = None,
    dtype: options.Dtype = None,
    saved: Annotated[Path | None, Option("--from", help="Show what --json gave earlier, and run nothing.")] = None,
    report: Annotated[Path | None, Option(help="Write a page to hand in, as HTML.")] = None,
    csv: Annotated[Path | None, Option(help="Write the table for a spreadsheet.")] = None,
    trace: Annotated[Path | None, Option(help="Write the plan's timeline, for ui.perfetto.dev.")] = None,
    as_json: options.Json = False,
) -> int:
    """Swap one op or layer at a time into a baseline, and see what each costs in time and accuracy."""
    if not saved:
        warm_up()
    from hw_course.bench.request import Request, one_model

    plans = plans or []
    request = Request(
        task, model, data=data, limit=limit, batch=batch, random_weights=random_weights, device=device, dtype=dtype,
        language=language, prompt_tokens=prompt_tokens, new_tokens=new_tokens, repeats=rounds, eager=eager,
        weights=weights, attention=attention, sparse=sparse, cache_pages=cache_pages, timeout=timeout,
    )  # fmt: skip
    if saved and (plans or trace or every_layer or by != By.op or request != Request()):
        raise UsageError("--from runs nothing, so of the other options it takes only --report, --csv and --json")
    plans = plans or list(EDITION.folders)
    if not saved and len(plans) not in (1, 2):
        raise UsageError("give one plan, as in `hw compare my_kernels`, or a baseline and a plan")
    check_destinations(report, csv, trace, source=saved)
    if report:
        check_charts()
    from hw_course.compare.columns import comparison_document
    from hw_course.compare.result import read_comparison

    if saved:
        comparison = read_comparison(saved)
    else:
        from hw_course.compare import run

        baseline, plan = plans if len(plans) == 2 else (None, plans[0])
        is_plain = baseline is None and not trace and replace(request, task=None, device=None) == Request()
        with working() as activity:
            comparison = run.compare(
                one_model(request), plan, baseline, by.value, request, activity.stage, activity.tick, trace,
                card if predict else None, every_layer, remark, PLAIN_SECONDS if is_plain else math.inf,
            )  # fmt: skip
    if as_json:
        print_json(comparison.as_json())
    else:
        show(comparison_document(comparison), console())
    if report:
        from hw_course.compare.page import report_html

        save(report, report_html(comparison))
    if csv:
        save(csv, as_csv(comparison.csv_records()), "utf-8-sig")  # without the mark, Excel misreads accents
    return comparison.exit_code
