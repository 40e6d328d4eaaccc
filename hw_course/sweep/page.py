"""A sweep as a chart, and as a page to hand in."""

import altair as alt

from hw_course.compare.charts import BLUE, GREY, ON_FILL, RED, WARM, WIDTH, Record, chart
from hw_course.compare.page import render_with_charts
from hw_course.sweep import columns
from hw_course.sweep.result import OK, Outcome, Sweep


def sweep_html(sweep: Sweep) -> str:
    return render_with_charts(
        "sweep.html",
        result=sweep,
        title=columns.title(sweep),
        setting=columns.setting(sweep),
        conclusion=columns.conclusion(sweep),
        table=columns.table(sweep),
        failures=columns.failures(sweep),
        chart=sweep_chart(sweep),
    )


def sweep_chart(sweep: Sweep) -> alt.LayerChart:
    """A tile to a row, and warps and stages to a column. The paler a cell, the less time, or the fewer registers."""
    configs = [row.config for row in sweep.rows]
    tiles = [tile_name(sizes) for sizes in sorted({tuple(config.blocks.values()) for config in configs})]
    launches = [launch_name(*pair) for pair in sorted({(config.warps, config.stages) for config in configs})]
    step = max(72, min(WIDTH / len(launches), 120))

    bare: Record = {"title": None, "ticks": False, "domain": False}
    above = alt.Axis(orient="top", labelAngle=0, labelPadding=22, labelExpr="split(datum.value, ', ')", **bare)
    cells = chart([record(row, sweep) for row in sweep.rows]).encode(
        alt.X("launch:N", scale=alt.Scale(domain=launches), axis=above),
        alt.Y("tile:N", scale=alt.Scale(domain=tiles), axis=alt.Axis(labelPadding=8, **bare)),
    )
    ranked = cells.transform_filter("isValid(datum.value)")
    tile: Record = {"width": step - 4, "height": 28, "cornerRadius": 3}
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


def record(row: Outcome, sweep: Sweep) -> Record:
    if row.status != OK:
        value, figure = None, row.status
    elif row.time_us:
        value, figure = row.time_us, "★ " * (row is sweep.fastest) + columns.microseconds(row.time_us)
    else:
        value, figure = row.registers, f"{row.registers}" + ", spills" * bool(row.spilled_bytes)
    tile, launch = tile_name(tuple(row.config.blocks.values())), launch_name(row.config.warps, row.config.stages)
    return {"tile": tile, "launch": launch, "value": value, "figure": figure, "present": row.present}


def tile_name(sizes: tuple[int, ...]) -> str:
    return " × ".join(map(str, sizes)) or "your blocks"


def launch_name(warps: int | None, stages: int | None) -> str:
    return f"{warps} warp{'s' * (warps != 1)}, {stages} stage{'s' * (stages != 1)}"
