"""A comparison as a heat map of ops and layers."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import altair as alt

from hw_course.compare.result import Cell, Comparison
from hw_course.reports.charts import COOL, DIVERGING, GREY, INK, ON_FILL, WARM, WIDTH, Fields, chart
from hw_course.reports.units import duration, share, signed, size
from hw_kernels.errors import UsageError, suggest


@dataclass(frozen=True)
class Metric:
    meaning: str
    value: Callable[[Cell], float | None]
    form: Callable[[float], str]
    colours: list[str]
    full: float | None = None  # the value that gets the strongest colour; by default, the largest there is


def time_added(cell: Cell) -> float | None:
    return None if cell.baseline_kernel_ms is None else cell.added


def predicted_time_added(cell: Cell) -> float | None:
    if cell.predicted_ms is None or cell.baseline_predicted_ms is None:
        return None
    return cell.predicted_ms - cell.baseline_predicted_ms


def bytes_added(cell: Cell) -> float | None:
    return None if cell.baseline_bytes_moved is None else cell.added


def error_over_limit(cell: Cell) -> float | None:
    return cell.error / cell.error_limit if cell.error is not None and cell.error_limit else None


METRICS = {
    "time added": Metric(
        "Each swapped op's kernel time, minus the time of the baseline's kernel for that op.",
        time_added,
        lambda ms: signed(ms, duration),
        DIVERGING,
    ),
    "kernel time": Metric("How long each op keeps the card busy.", lambda cell: cell.kernel_ms, duration, WARM),
    "share of the roofline": Metric(
        "The least time that each op could take, over its time.", lambda cell: cell.floor_share, share, COOL, full=1
    ),
    "predicted time added": Metric(
        "Each swapped op's predicted time, minus the predicted time of the baseline's kernel for that op.",
        predicted_time_added,
        lambda ms: signed(ms, duration),
        DIVERGING,
    ),
    "predicted time": Metric(
        "How long each op is predicted to keep the card busy.", lambda cell: cell.predicted_ms, duration, WARM
    ),
    "bytes added": Metric(
        "What each swapped op loads and stores, minus the baseline's bytes.",
        bytes_added,
        lambda n: signed(n, size),
        DIVERGING,
    ),
    "bytes moved": Metric("What each op loads and stores.", lambda cell: cell.bytes_moved, size, WARM),
    "error against its limit": Metric(
        "Each swapped op's error, over the most that is allowed. Past 1×, the op is wrong.",
        error_over_limit,
        lambda ratio: f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.3g}×",
        WARM,
        full=1,
    ),
}


def metrics(comparison: Comparison) -> list[str]:
    """The names that `heat_map` takes for this comparison, with the most useful first."""
    return [name for name, each in METRICS.items() if any(each.value(cell) is not None for cell in comparison.cells)]


def heat_map(comparison: Comparison, metric: str) -> alt.LayerChart:
    """A row for each op, and a column for each layer. A grey cell ran, but has no value for this metric."""
    if metric not in metrics(comparison):
        raise UsageError(f"this comparison has no metric '{metric}'; {suggest(metric, metrics(comparison))}")
    records = [cell_record(cell, METRICS[metric]) for cell in comparison.cells]
    ops = list(dict.fromkeys(record["op"] for record in records if record["figure"] or record["mark"] == "wrong"))
    scopes, records = comparison.scopes, [record for record in records if record["op"] in ops]
    step = min(WIDTH / len(scopes), 96)
    roomy = step >= 58

    x = alt.X("scope:N", scale=alt.Scale(domain=scopes), axis=layer_axis(scopes, step))
    y = alt.Y("op:N", scale=alt.Scale(domain=ops), axis=alt.Axis(title=None, ticks=False, domain=False, labelPadding=8))
    cells = chart(records).encode(x, y, tooltip=["scope:N", "op:N", "backend:N", alt.Tooltip("figure:N", title=metric)])
    tile: Fields = {"width": step - (3 if roomy else 1), "height": 23, "cornerRadius": 3 if roomy else 1}
    layers = [
        cells.mark_rect(**tile, color=GREY, opacity=0.18),
        cells.transform_filter("isValid(datum.value)").mark_rect(**tile).encode(colour_by(METRICS[metric], records)),
        side_headings(scopes, step).encode(x),
        marks(cells, offset=8 - step / 2 if roomy else 0),
    ]
    if roomy:
        layers.append(cells.mark_text(color=ON_FILL, fontSize=11, dx=5).encode(text="figure:N"))
    return alt.LayerChart(layer=layers, width=step * len(scopes), height=26 * len(ops)).resolve_scale(
        fill="independent", shape="independent"
    )


def row_name(cell: Cell) -> str:
    return f"{cell.op}, with its parts" if cell.has_parts else cell.op


def cell_record(cell: Cell, metric: Metric) -> Fields:
    value = metric.value(cell)
    return {
        "scope": cell.scope,
        "op": row_name(cell),
        "backend": cell.backend,
        "value": value if value is None or math.isfinite(value) else metric.full,
        "figure": "" if value is None else metric.form(value),
        "mark": "wrong" if cell.wrong else "swapped" if cell.swapped else None,
    }


def colour_by(metric: Metric, records: list[Fields]) -> alt.Color:
    top = metric.full or max((abs(record["value"] or 0) for record in records), default=0) or 1
    bottom = -top if metric.colours is DIVERGING else 0
    steps = len(metric.colours) - 1
    domain = [bottom + (top - bottom) * step / steps for step in range(steps + 1)]
    legend = alt.Legend(
        title=None,
        orient="bottom",
        gradientLength=220,
        gradientThickness=10,
        values=[bottom, top],
        labelExpr=f"datum.value < {top / 2} ? '{metric.form(bottom)}' : '{metric.form(top)}'",
    )
    scale = alt.Scale(domain=domain, range=metric.colours, clamp=True, interpolate="rgb")
    return alt.Color("value:Q", scale=scale, legend=legend)


def layer_axis(scopes: list[str], step: float) -> alt.Axis:
    """Where the columns are narrow, only every fourth layer is numbered."""

    def named(layer: str) -> bool:
        return step >= 28 or not layer.isdigit() or (int(layer) % 4 == 0 and int(layer) > 0)

    return alt.Axis(
        title=None,
        orient="top",
        values=[scope for scope in scopes if named(scope.partition(".")[2])],
        labelExpr="split(datum.value, '.')[1]",
        labelAngle=0,
        labelOverlap="greedy",
        domain=False,
        ticks=step < 28,
    )


def side_headings(scopes: list[str], step: float) -> alt.Chart:
    firsts = {side_of(scope): scope for scope in reversed(scopes)}
    records = [{"scope": scope, "side": f"{side} →"} for side, scope in firsts.items()]
    heading = chart(records).mark_text(align="left", dx=-step / 2, color=INK, fontWeight="bold", fontSize=12)
    return heading.encode(y=alt.value(-30), text="side:N")


def marks(cells: alt.Chart, offset: float) -> alt.Chart:
    kinds, legend = ["swapped", "wrong"], alt.Legend(title=None, orient="bottom", symbolSize=120, symbolStrokeWidth=0.8)
    return (
        cells.transform_filter("isValid(datum.mark)")
        .mark_point(xOffset=offset, opacity=1, stroke="white", strokeWidth=0.8)
        .encode(
            shape=alt.Shape("mark:N", scale=alt.Scale(domain=kinds, range=["circle", "triangle-up"]), legend=legend),
            fill=alt.Fill("mark:N", scale=alt.Scale(domain=kinds, range=["#3c434d", "#b3001b"]), legend=legend),
            size=alt.condition("datum.mark == 'wrong'", alt.value(130), alt.value(24)),
        )
    )


def side_of(scope: str) -> str:
    return scope.partition(".")[0]
