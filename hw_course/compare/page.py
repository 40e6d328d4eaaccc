"""A comparison as a page to hand in."""

from hw_course.compare.columns import comparison_document
from hw_course.compare.heat_map import METRICS, heat_map, metrics
from hw_course.compare.result import Comparison
from hw_course.compare.roofline import roofline
from hw_course.reports.charts import Figure
from hw_course.reports.page import render

ROOFLINE = (
    "The ceilings were measured on this card. The further a point is from its ceiling, the more there is to gain. "
    "An op whose inputs are still in the cache can pass the memory ceiling. An op with very little work cannot get "
    "near its ceiling."
)


def report_html(comparison: Comparison) -> str:
    figures = [
        Figure(f"{metric.capitalize()}, layer by layer", METRICS[metric].meaning, heat_map(comparison, metric))
        for metric in metrics(comparison)
    ]
    if comparison.timed:
        figures.append(Figure("Roofline", ROOFLINE, roofline(comparison)))
    return render("report.html", document=comparison_document(comparison), figures=figures, report=comparison)
