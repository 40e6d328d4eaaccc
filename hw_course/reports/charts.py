"""What all charts share. A chart sets no background and uses the page's text colour, so it suits light and dark."""

import re
from typing import Any, NamedTuple

import altair as alt

WIDTH = 720
INK, ON_FILL = "currentColor", "#1c2026"
GREY, RED, BLUE = "#8b919b", "#e5484d", "#3b82f6"
# Every fill is light enough for dark text, whatever lies behind the chart.
WARM, COOL, DIVERGING = ["#fdf3e1", "#fbc06b", "#f0704f"], ["#eaf3fb", "#5aa7e6"], ["#5aa7e6", "#f1f1ee", "#f0704f"]

LETTERING = {"labelColor": INK, "titleColor": INK, "labelFontSize": 12, "titleFontSize": 12}
RULING = {"gridColor": GREY, "gridOpacity": 0.25, "domainColor": GREY, "tickColor": GREY}
THEME = {
    "aria": False,
    "background": "transparent",
    "font": "Helvetica, Arial, sans-serif",
    "view": {"stroke": None},
    "title": {"color": INK},
    "legend": LETTERING,
    "axis": LETTERING | RULING | {"titlePadding": 10},
}

Fields = dict[str, Any]


class Figure(NamedTuple):
    """A chart on a page, with its heading and its caption."""

    heading: str
    caption: str
    chart: alt.TopLevelMixin

    def svg(self, number: int) -> str:
        """Vega escapes the text that it draws. All ids on a page must differ, so the gradients get this `number`."""
        import vl_convert

        drawing = vl_convert.vegalite_to_svg(self.chart.to_dict() | {"config": THEME}, allowed_base_urls=[])
        return re.sub(r'(id="|"url\(#)gradient_', rf"\1chart_{number}_gradient_", drawing)


def chart(records: list[Fields]) -> alt.Chart:
    return alt.Chart({"values": records})
