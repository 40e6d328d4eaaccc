"""A sweep as a chart, and as a page to hand in."""

import altair as alt

from hw_course.reports.charts import BLUE, GREY, ON_FILL, RED, WARM, WIDTH, Fields, Figure, chart
from hw_course.reports.page import render
from hw_course.reports.units import counted, microseconds
from hw_course.sweep.columns import sweep_document
from hw_course.sweep.result import OK, Outcome, Sweep

CAPTION = "A row for each tile, and a column for each number of warps and stages. Your config is outlined."


def sweep_html(sweep: Sweep) -> str:
    figure = Figure(f"{'Time' if sweep.timed else 'Predicted time'}, by config", CAPTION, sweep_chart(sweep))
    return render("report.html", document=sweep_document(sweep), figures=[figure], report=sweep)


def sweep_chart(sweep: Sweep) -> alt.LayerChart:
    """A paler cell takes less time."""
    configs = [row.config for row in sweep.rows]
    tiles = [tile_name(sizes) for sizes in sorted({tuple(config.blocks.values()) for config in configs})]
    launches = [launch_name(*pair) for pair in sorted({(config.warps, config.stages) for config in configs})]
    step = max(72, min(WIDTH / len(launches), 120))

    bare: Fields = {"title": None, "ticks": False, "domain": False}
    above = alt.Axis(orient="top", labelAngle=0, labelPadding=22, labelExpr="split(datum.value, ', ')", **bare)
    cells = chart([record(row, sweep) for row in sweep.rows]).encode(
        alt.X("launch:N", scale=alt.Scale(domain=launches), axis=above),
        alt.Y("tile:N", scale=alt.Scale(domain=tiles), axis=alt.Axis(labelPadding=8, **bare)),
    )
    ranked = cells.transform_filter("isValid(datum.value)")
    tile: Fields = {"width": step - 4, "height": 28, "cornerRadius": 3}
    colour = alt.Color("value:Q", scale=alt.Scale(type="log", range=WARM, interpolate="rgb"), legend=None)
    layers = [
        cells.mark_rect(**tile, color=GREY, opacity=0.18),
        ranked.mark_rect(**tile).encode(colour),
        ranked.mark_text(color=ON_FILL, fontSize=12).encode(text="figure:N"),
        cells.transform_filter("!isValid(datum.value)").mark_text(color=RED, fontSize=12).encode(text="figure:N"),
        cells.transform_filter("datum.present").mark_rect(**tile, filled=False, stroke=BLUE, strokeWidth=3),
    ]
    title = alt.Title(" × ".join(sweep.present.config.blocks), anchor="start", frame="bounds", fontSize=12)
    return alt.LayerChart(layer=layers, title=title, width=step * len(launches), height=32 * len(tiles))


def record(row: Outcome, sweep: Sweep) -> Fields:
    if value := row.ranked_us:
        figure = ("★ " if row is sweep.fastest else "") + microseconds(value)
    else:
        figure = "no time" if row.status == OK else row.status
    tile, launch = tile_name(tuple(row.config.blocks.values())), launch_name(row.config.warps, row.config.stages)
    return {"tile": tile, "launch": launch, "value": value, "figure": figure, "present": row.present}


def tile_name(sizes: tuple[int, ...]) -> str:
    return " × ".join(map(str, sizes)) or "your blocks"


def launch_name(warps: int | None, stages: int | None) -> str:
    return f"{counted(warps, 'warp')}, {counted(stages, 'stage')}"
