"""A comparison as pictures. They set no background and write in the page's own ink, so they suit light and dark."""

import math
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from typing import Any

import altair as alt

from hw_course.compare.columns import duration, share, signed, size
from hw_course.compare.result import Cell, Comparison
from hw_kernels.errors import UsageError, suggest

WIDTH = 720
INK, ON_FILL = "currentColor", "#1c2026"
GREY, RED, BLUE = "#8b919b", "#e5484d", "#3b82f6"
BACKENDS = [BLUE, "#f08c1a", "#14a38b", "#b36bdb", "#d6609a", "#9aa117"]
# Every fill is light enough for dark figures, whatever lies behind the chart.
WARM, COOL, DIVERGING = ["#fdf3e1", "#fbc06b", "#f0704f"], ["#eaf3fb", "#5aa7e6"], ["#5aa7e6", "#f1f1ee", "#f0704f"]

Record = dict[str, Any]


@dataclass(frozen=True)
class Metric:
    meaning: str
    value: Callable[[Cell], float | None]
    form: Callable[[float], str]
    colours: list[str]
    full: float | None = None  # the value that gets the strongest colour; by default, the largest there is


def time_added(cell: Cell) -> float | None:
    return None if cell.baseline_kernel_ms is None else cell.added


def bytes_added(cell: Cell) -> float | None:
    return None if cell.baseline_bytes_moved is None else cell.added


def error_over_limit(cell: Cell) -> float | None:
    return cell.error / cell.error_limit if cell.error is not None and cell.error_limit else None


METRICS = {
    "time added": Metric(
        "Each swapped op's kernel time, less that of the baseline's kernel for the same op.",
        time_added,
        lambda ms: signed(ms, duration),
        DIVERGING,
    ),
    "kernel time": Metric("How long each op keeps the card busy.", lambda cell: cell.kernel_ms, duration, WARM),
    "share of the roofline": Metric(
        "The least time that each op could take, over its time.", lambda cell: cell.floor_share, share, COOL, full=1
    ),
    "bytes added": Metric(
        "What each swapped op loads and stores, less the baseline's.", bytes_added, lambda n: signed(n, size), DIVERGING
    ),
    "bytes moved": Metric("What each op loads and stores.", lambda cell: cell.bytes_moved, size, WARM),
    "error against its limit": Metric(
        "Each swapped op's error, over the most that is allowed. Past 1× it is wrong.",
        error_over_limit,
        lambda ratio: f"{ratio:.2f}×" if ratio < 10 else f"{ratio:.3g}×",
        WARM,
        full=1,
    ),
}


def metrics(comparison: Comparison) -> list[str]:
    """The names that `heat_map` takes for this comparison, the most telling first."""
    return [name for name, each in METRICS.items() if any(each.value(cell) is not None for cell in comparison.cells)]


def heat_map(comparison: Comparison, metric: str) -> alt.LayerChart:
    """An op to a row and a layer to a column. A grey cell ran, but has no such figure; an op with none is left out."""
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
    tile: Record = {"width": step - (3 if roomy else 1), "height": 23, "cornerRadius": 3 if roomy else 1}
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


def cell_record(cell: Cell, metric: Metric) -> Record:
    value = metric.value(cell)
    return {
        "scope": cell.scope,
        "op": row_name(cell),
        "backend": cell.backend,
        "value": value if value is None or math.isfinite(value) else metric.full,
        "figure": "" if value is None else metric.form(value),
        "mark": "wrong" if cell.wrong else "swapped" if cell.swapped else None,
    }


def colour_by(metric: Metric, records: list[Record]) -> alt.Color:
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


def roofline(comparison: Comparison) -> alt.VConcatChart:
    """A point for each op, backend and side of the model, under the ceilings that were measured on the card.

    Only a matmul's operations are counted. An op with none has no place on a logarithmic axis of operations, so it
    goes in a second panel, against the one ceiling that can bind it: the bandwidth.
    """
    if not comparison.timed:
        raise UsageError("a roofline needs times, and this comparison was made without a GPU")
    bandwidth, peak = comparison.machine["bytes_per_s"] / 1e9, comparison.machine["flops_per_s"] / 1e12
    points = roofline_points(comparison)
    backends = list(dict.fromkeys(point["backend"] for point in points))
    sides = list(dict.fromkeys(map(side_of, comparison.scopes)))
    legend, greyed = alt.Legend(orient="top"), alt.Legend(orient="top", symbolFillColor=GREY)
    looks = {
        "color": alt.Color("backend:N", scale=alt.Scale(domain=backends, range=BACKENDS), legend=legend),
        "shape": alt.Shape("side:N", scale=alt.Scale(domain=sides, range=["circle", "diamond"]), legend=greyed),
        "tooltip": ["op:N", "backend:N", "side:N", "time:N", "share of the roofline:N"],
    }
    panels = []
    if multiplying := [point for point in points if point["intensity"]]:
        panels.append(under_the_roof(multiplying, bandwidth, peak, looks))
    if moving := [point for point in points if not point["intensity"]]:
        panels.append(under_the_bandwidth(moving, bandwidth, looks))
    return alt.VConcatChart(vconcat=panels, spacing=36)


def roofline_points(comparison: Comparison) -> list[Record]:
    groups = defaultdict(list)
    for cell in comparison.cells:
        if cell.kernel_ms and cell.least_bytes and not cell.has_parts:
            groups[cell.op, cell.backend, side_of(cell.scope)].append(cell)
    points: list[Record] = []
    for (op, backend, side), cells in groups.items():
        flops, nbytes = sum(cell.flops for cell in cells), sum(cell.least_bytes for cell in cells)
        ms, floor_ms = sum(cell.kernel_ms or 0 for cell in cells), sum(cell.floor_ms or 0 for cell in cells)
        rates = {"intensity": flops / nbytes, "tflop_per_s": flops / ms / 1e9, "gb_per_s": nbytes / ms / 1e6}
        figures = {"time": duration(ms), "share of the roofline": share(floor_ms / ms)}
        points.append({"op": op, "backend": backend, "side": side, **rates, **figures})
    return points


def under_the_roof(points: list[Record], bandwidth: float, peak: float, looks: Record) -> alt.LayerChart:
    height, ridge = 380, 1e3 * peak / bandwidth
    intensities, rates = [point["intensity"] for point in points], [point["tflop_per_s"] for point in points]
    left, right = min(*intensities, ridge / 10) / 2, max(*intensities, ridge) * 8
    bottom, top = min(*rates, left * bandwidth / 1e3) / 2, max(*rates, peak) * 2.5
    x = alt.X("intensity:Q", title="FLOPs for each byte that must move", **log_axis(left, right))
    y = alt.Y("tflop_per_s:Q", title="TFLOP/s", **log_axis(bottom, top))

    corners = [(left, left * bandwidth / 1e3), (ridge, peak), (right, peak)]
    roof = [{"intensity": intensity, "tflop_per_s": rate} for intensity, rate in corners]
    slope = (height / math.log(top / bottom)) / (WIDTH / math.log(right / left))
    halfway = math.sqrt(left * ridge)
    slope_label = chart([{"intensity": halfway, "tflop_per_s": halfway * bandwidth / 1e3}]).mark_text(
        text=f"memory: {bandwidth:,.0f} GB/s", angle=360 - math.degrees(math.atan(slope)), dy=-10, color=INK
    )
    peak_label = chart(roof[2:]).mark_text(text=f"matmul: {peak:,.0f} TFLOP/s", align="right", dy=-10, color=INK)

    pixels = [
        (WIDTH * math.log(intensity / left, right / left), height * math.log(top / rate, top / bottom))
        for intensity, rate in zip(intensities, rates, strict=True)
    ]
    labels = chart(labels_apart([point["op"] for point in points], pixels))
    at: Record = {"scale": None, "axis": None}
    layers = [
        *(each.encode(x, y) for each in (chart(roof).mark_line(color=INK, strokeWidth=2), slope_label, peak_label)),
        labels.mark_rule(color=GREY).encode(alt.X("x:Q", **at), alt.Y("y:Q", **at), x2="left:Q", y2="line:Q"),
        labels.mark_text(align="left", dx=2, fontSize=11, color=INK).encode(
            alt.X("left:Q", **at), alt.Y("line:Q", **at), text="text:N"
        ),
        dots(points, looks).encode(x, y),
    ]
    return alt.LayerChart(layer=layers, width=WIDTH, height=height)


def labels_apart(texts: list[str], pixels: list[tuple[float, float]]) -> list[Record]:
    """Put each label to the right of its point, at the nearest height where it covers no point and no other label."""
    taken = [(x - 5, x + 5, y) for x, y in pixels]  # from, to, and the height of the middle
    labels = []
    for text, (x, y) in sorted(zip(texts, pixels, strict=True), key=lambda pair: pair[1][1]):
        left, right = x + 16, x + 20 + 6 * len(text)
        in_the_way = [middle for start, end, middle in taken if left < end and start < right]
        lines = (y + side * distance for distance in count() for side in (1, -1))
        line = next(line for line in lines if all(abs(line - middle) >= 12 for middle in in_the_way))
        taken.append((left, right, line))
        labels.append({"text": text, "x": x, "y": y, "left": left, "line": line})
    return labels


def under_the_bandwidth(points: list[Record], bandwidth: float, looks: Record) -> alt.LayerChart:
    rates = [bandwidth, *(point["gb_per_s"] for point in points)]
    x = alt.X("gb_per_s:Q", title="GB/s, of the bytes that must move", **log_axis(min(rates) / 2, max(rates) * 2))
    y = alt.Y("op:N", axis=alt.Axis(title=None, grid=True, ticks=False, domain=False, labelPadding=8))
    ceiling = chart([{"gb_per_s": bandwidth}]).encode(x)
    layers = [
        ceiling.mark_rule(color=INK, strokeWidth=2),
        ceiling.mark_text(text=f"memory: {bandwidth:,.0f} GB/s", color=INK).encode(y=alt.value(-9)),
        dots(points, looks).encode(x, y),
    ]
    title = alt.Title(
        "Ops with no matmul: their arithmetic is not counted, and their ceiling is the bandwidth",
        anchor="start",
        frame="group",
        fontSize=12,
    )
    return alt.LayerChart(layer=layers, title=title, width=WIDTH, height=24 * len({point["op"] for point in points}))


def dots(points: list[Record], looks: Record) -> alt.Chart:
    return chart(points).mark_point(filled=True, size=110, opacity=0.9).encode(**looks)


def log_axis(low: float, high: float) -> Record:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [digit * 10.0**power for power in powers for digit in ((1,) if len(powers) > 3 else (1, 2, 5))]
    scale = alt.Scale(type="log", domain=[low, high], nice=False)
    return {
        "scale": scale,
        "axis": alt.Axis(values=[tick for tick in ticks if low <= tick <= high], format=",~r", grid=True),
    }


def side_of(scope: str) -> str:
    return scope.partition(".")[0]


def chart(records: list[Record]) -> alt.Chart:
    return alt.Chart({"values": records})
