"""A report: one page with its charts drawn in."""

import re
from collections.abc import Iterator
from itertools import count
from typing import Any

import altair as alt
import vl_convert
from markupsafe import Markup

from hw_course.compare import charts, columns
from hw_course.compare.result import Comparison
from hw_course.reports.page import render

LETTERING = {"labelColor": charts.INK, "titleColor": charts.INK, "labelFontSize": 12, "titleFontSize": 12}
RULING = {"gridColor": charts.GREY, "gridOpacity": 0.25, "domainColor": charts.GREY, "tickColor": charts.GREY}
THEME = {
    "aria": False,
    "background": "transparent",
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "title": {"color": charts.INK},
    "legend": LETTERING,
    "axis": LETTERING | RULING | {"titlePadding": 10},
}


def report_html(comparison: Comparison) -> str:
    return render_with_charts(
        "comparison.html",
        result=comparison,
        title=columns.title(comparison),
        setting=columns.setting(comparison),
        table=columns.table(comparison),
        undone=columns.undone_fusions(comparison),
        never_called=(columns.NEVER_CALLED, columns.never_called(comparison)),
        failures=columns.failures(comparison),
        heat_maps=[
            (metric, charts.METRICS[metric].meaning, charts.heat_map(comparison, metric))
            for metric in charts.metrics(comparison)
        ],
        roofline=charts.roofline(comparison) if comparison.timed else None,
    )


def render_with_charts(template: str, **values: Any) -> str:
    numbers = count()
    return render(template, {"svg": lambda chart: svg(chart, next(numbers)), "facts": facts}, **values)


def svg(chart: alt.TopLevelMixin, number: int) -> Markup:
    """Vega escapes the text that it draws. The charts on a page share its ids, so each numbers its own gradients."""
    drawing = vl_convert.vegalite_to_svg(chart.to_dict() | {"config": THEME}, allowed_base_urls=[])
    return Markup(re.sub(r'(id="|"url\(#)gradient_', rf"\1chart_{number}_gradient_", drawing))


def facts(machine: dict[str, Any]) -> Iterator[tuple[str, str]]:
    ceilings = {"bytes_per_s": ("measured copy", 1e9, "GB/s"), "flops_per_s": ("measured matmul", 1e12, "TFLOP/s")}
    for key, value in machine.items():
        if key in ceilings:
            name, scale, unit = ceilings[key]
            yield name, f"{value / scale:,.0f} {unit}"
        elif value is not None:
            yield key, str(value)
