"""The losses of a training run, as a table for the terminal and as a page with a chart."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

import altair as alt

from hw_course.reports.charts import BLUE, GREY, WIDTH, Figure, chart
from hw_course.reports.document import Column, Document, Table
from hw_course.reports.page import render
from hw_course.reports.report import Report

MOST_ROWS, BAR = 10, 24


class Step(NamedTuple):
    number: int
    loss: float
    torch_loss: float | None


@dataclass
class Losses(Report[Step]):
    command: str


def steps_of(losses: Sequence[float], torch_losses: Sequence[float]) -> list[Step]:
    return [Step(number, *pair) for number, pair in enumerate(zip_longest(losses, torch_losses[: len(losses)]), 1)]


def losses_document(steps: Sequence[Step], setting: str, conclusions: Sequence[str]) -> Document:
    every, top = -(-len(steps) // MOST_ROWS), max(max(step.loss, step.torch_loss or 0) for step in steps) or 1

    def drawn(loss: float) -> str:
        return f"{loss:7.4f} {'█' * round(BAR * loss / top)}"

    columns = (
        Column("step", "number"),
        Column("loss", "loss", drawn, is_label=True),
        Column("torch's loss", "torch_loss", drawn, is_label=True),
    )
    shown = [step for step in steps if step.number % every == 0 or step.number in (1, len(steps))]
    if gaps := [abs(step.loss - step.torch_loss) for step in steps if step.torch_loss is not None]:
        conclusions = [
            f"In the first {len(gaps)} steps, the loss is at most {max(gaps):.2g} from torch's.",
            *conclusions,
        ]
    return Document("Training", [setting], [Table(shown, columns)], conclusions=conclusions)


def losses_html(report: Losses, kernels: str, document: Document) -> str:
    """torch's line is wide and grey, so both lines can be seen where they are equal."""
    steps = report.rows
    records = [{"step": step.number, "loss": step.torch_loss, "plan": "torch"} for step in steps if step.torch_loss]
    colours = {"torch": GREY, kernels: BLUE} if records else {kernels: BLUE}
    records += [{"step": step.number, "loss": step.loss, "plan": kernels} for step in steps]
    legend = alt.Legend(title=None, orient="top-right", labelLimit=WIDTH // 2, symbolType="stroke", symbolStrokeWidth=3)
    lines = chart(records).encode(
        alt.X("step:Q", axis=alt.Axis(tickMinStep=1, format="d")),
        alt.Y("loss:Q"),
        alt.Color("plan:N", scale=alt.Scale(domain=[*colours], range=[*colours.values()]), legend=legend),
    )
    layers = [
        lines.transform_filter(alt.datum.plan != kernels).mark_line(strokeWidth=7, opacity=0.5, strokeJoin="round"),
        lines.transform_filter(alt.datum.plan == kernels).mark_line(strokeWidth=2),
    ]
    caption = "Lower is better. Each step has a new batch, so the loss goes up and down as it falls."
    figure = Figure("The loss at each step", caption, alt.LayerChart(layer=layers, width=WIDTH, height=300))
    return render("report.html", document=replace(document, parts=()), figures=[figure], report=report)
