"""The losses of a training run, as a page with a chart."""

from dataclasses import dataclass, replace

import altair as alt

from hw_course.reports.charts import BLUE, GREY, WIDTH, Figure, chart
from hw_course.reports.document import Document
from hw_course.reports.losses import Step
from hw_course.reports.page import render
from hw_course.reports.report import Report


@dataclass
class Losses(Report[Step]):
    command: str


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
