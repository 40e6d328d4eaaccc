"""A comparison's ops, drawn under the GPU's two ceilings: its memory bandwidth and its matmul rate."""

import math
from collections import defaultdict
from itertools import count

import altair as alt

from hw_course.compare.heat_map import side_of
from hw_course.compare.result import Comparison
from hw_course.reports.charts import BLUE, GREY, INK, WIDTH, Fields, chart
from hw_course.reports.units import duration, share
from hw_kernels.errors import UsageError

BACKENDS = [BLUE, "#f08c1a", "#14a38b", "#b36bdb", "#d6609a", "#9aa117"]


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


def roofline_points(comparison: Comparison) -> list[Fields]:
    groups = defaultdict(list)
    for cell in comparison.cells:
        if cell.kernel_ms and cell.least_bytes and not cell.has_parts:
            groups[cell.op, cell.backend, side_of(cell.scope)].append(cell)
    points: list[Fields] = []
    for (op, backend, side), cells in groups.items():
        flops, nbytes = sum(cell.flops for cell in cells), sum(cell.least_bytes for cell in cells)
        ms, floor_ms = sum(cell.kernel_ms or 0 for cell in cells), sum(cell.floor_ms or 0 for cell in cells)
        rates = {"intensity": flops / nbytes, "tflop_per_s": flops / ms / 1e9, "gb_per_s": nbytes / ms / 1e6}
        figures = {"time": duration(ms), "share of the roofline": share(floor_ms / ms)}
        points.append({"op": op, "backend": backend, "side": side, **rates, **figures})
    return points


def under_the_roof(points: list[Fields], bandwidth: float, peak: float, looks: Fields) -> alt.LayerChart:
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
    at: Fields = {"scale": None, "axis": None}
    layers = [
        *(each.encode(x, y) for each in (chart(roof).mark_line(color=INK, strokeWidth=2), slope_label, peak_label)),
        labels.mark_rule(color=GREY).encode(alt.X("x:Q", **at), alt.Y("y:Q", **at), x2="left:Q", y2="line:Q"),
        labels.mark_text(align="left", dx=2, fontSize=11, color=INK).encode(
            alt.X("left:Q", **at), alt.Y("line:Q", **at), text="text:N"
        ),
        dots(points, looks).encode(x, y),
    ]
    return alt.LayerChart(layer=layers, width=WIDTH, height=height)


def labels_apart(texts: list[str], pixels: list[tuple[float, float]]) -> list[Fields]:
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


def under_the_bandwidth(points: list[Fields], bandwidth: float, looks: Fields) -> alt.LayerChart:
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


def dots(points: list[Fields], looks: Fields) -> alt.Chart:
    return chart(points).mark_point(filled=True, size=110, opacity=0.9).encode(**looks)


def log_axis(low: float, high: float) -> Fields:
    powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)))
    ticks = [digit * 10.0**power for power in powers for digit in ((1,) if len(powers) > 3 else (1, 2, 5))]
    scale = alt.Scale(type="log", domain=[low, high], nice=False)
    return {
        "scale": scale,
        "axis": alt.Axis(values=[tick for tick in ticks if low <= tick <= high], format=",~r", grid=True),
    }
