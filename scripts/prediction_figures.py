"""How near the predicted times are to the measured times: a table, and a scatter plot."""

from itertools import permutations
from typing import Any

import altair as alt

from hw_course.reports.charts import BLUE, GREY, INK, Figure, chart
from tables import result, table

SETS = {"fitted": "the constants were fitted to", "unseen": "in other styles, not fitted to"}
APART = 1.5


def rows_of(name: str) -> list[dict[str, Any]]:
    return list(result(f"predictions-{name}")["rows"])


def share_within(rows: list[dict[str, Any]], factor: float) -> float:
    return sum(1 / factor <= row["predicted_us"] / row["measured_us"] <= factor for row in rows) / len(rows)


def pairs_in_order(rows: list[dict[str, Any]]) -> list[bool]:
    """For each pair of kernels for one job that are far enough apart: whether the faster was predicted to be faster."""
    return [
        fast["predicted_us"] < slow["predicted_us"]
        for fast, slow in permutations(rows, 2)
        if fast["job"] == slow["job"] and slow["measured_us"] >= APART * fast["measured_us"]
    ]


def predictions() -> str:
    lines = []
    for name, title in SETS.items():
        rows = rows_of(name)
        pairs, within = pairs_in_order(rows), (f"{share_within(rows, factor):.0%}" for factor in (1.25, 1.5, 2))
        lines.append((f"{len(rows)} {title}", f"{sum(pairs) / len(pairs):.1%} of {len(pairs):,}", *within))
    return table(("kernels, on an H100", "pairs in the right order", "within 1.25×", "within 1.5×", "within 2×"), lines)


def scatter_plot() -> str:
    ends = [1, 40_000]
    scale, axis = alt.Scale(type="log", domain=ends), alt.Axis(values=[1, 10, 100, 1000, 10_000])
    x = alt.X("measured_us:Q", title="measured, µs", scale=scale, axis=axis)
    y = alt.Y("predicted_us:Q", title="predicted, µs", scale=scale, axis=axis)
    lines = [{"measured_us": end, "predicted_us": end * by, "by": by} for by in (1 / APART, 1, APART) for end in ends]
    points = [row | {"kernels": name} for name in SETS for row in rows_of(name)]
    colour = alt.Color("kernels:N", scale=alt.Scale(range=[GREY, BLUE]), legend=alt.Legend(orient="top-left"))
    layers = [
        chart(lines).mark_line(color=GREY, strokeWidth=0.7, clip=True).encode(x, y, detail="by:N"),
        chart(points).mark_circle(size=22, opacity=0.75).encode(x, y, colour),
    ]
    title = "Times on an H100. The outer lines are 1.5× off."
    plot = alt.LayerChart(layer=layers, width=440, height=440, title=title, background="white")
    return Figure(title, "", plot).svg(0).replace(INK, "#222")
