"""A comparison, whether just made or recorded: its table, its advice and its charts."""

from functools import partial

import altair as alt
import streamlit as st

from hw_course.compare import charts, columns
from hw_course.compare.columns import Column
from hw_course.compare.page import report_html
from hw_course.compare.result import Comparison
from hw_course.compare.spreadsheet import report_csv
from hw_course.demo.pages.parts import aside, notice, tag


def show_comparison(comparison: Comparison) -> None:
    st.html(tag("h3", columns.title(comparison), class_="title"))
    aside(f"{columns.setting(comparison)}. {' '.join(comparison.notes)}")
    table = columns.table(comparison)
    show_table([table.names, *table.accuracy[:1], *table.speed, *table.accuracy[1:]])
    for row in comparison.rows:
        for failure in row.failures:
            notice(f"{row.name}: {failure}", "error")
    for rows, ops in columns.never_called(comparison):
        notice(f"{columns.NEVER_CALLED}: {ops} (in {rows}).", "warning")
    if undone := columns.undone_fusions(comparison):
        aside("\n".join(f"Swapping {rows} undoes {fusions}." for rows, fusions in undone))
    if comparison.advice:
        st.subheader("What would save most", anchor=False)
        st.html(tag("ol", *(tag("li", advice.text) for advice in comparison.advice), class_="advice"))

    if metrics := charts.metrics(comparison):
        st.subheader("Layer by layer", anchor=False)
        metric = st.segmented_control("Show", metrics, default=metrics[0], required=True, label_visibility="collapsed")
        aside(charts.METRICS[metric].meaning)
        show_chart(charts.heat_map(comparison, metric), "heat-map")
    st.subheader("Roofline", anchor=False)
    if comparison.timed:
        show_chart(charts.roofline(comparison), "roofline")
    else:
        aside("A roofline needs a GPU's times. The comparisons recorded on an H100 each have one.")

    st.code(comparison.command, language=None, wrap_lines=True)
    downloads = st.container(horizontal=True)
    downloads.download_button("Download the report", partial(report_html, comparison), "report.html", "text/html")
    downloads.download_button("Download the CSV", partial(report_csv, comparison), "report.csv", "text/csv")


def show_chart(chart: alt.LayerChart | alt.VConcatChart, name: str) -> None:
    """These charts are laid out to the pixel. Left to itself, Streamlit would shrink them, and move their labels."""
    as_drawn = chart.properties(autosize="pad").configure_axis(labelPadding=3, labelFlush=False)
    st.container(key=f"chart-{name}").altair_chart(as_drawn, width="content")


def show_table(table: list[Column]) -> None:
    head = tag("tr", *(tag("th", column.heading, title=column.meaning) for column in table))
    rows = [
        tag("tr", *(tag("td", figure.text, class_=figure.tone) for figure in figures))
        for figures in zip(*(column.figures for column in table), strict=True)
    ]
    st.html(tag("div", tag("table", tag("thead", head), tag("tbody", *rows)), class_="ablation"))
