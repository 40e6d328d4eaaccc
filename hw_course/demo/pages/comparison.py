"""A comparison, whether just made or recorded: its table, its advice and its charts."""

from collections.abc import Sequence

import altair as alt
import streamlit as st

from hw_course.compare.columns import RESULT, SWAP, accuracy_columns, comparison_document, lists, speed_columns
from hw_course.compare.heat_map import METRICS, heat_map, metrics
from hw_course.compare.page import report_html
from hw_course.compare.result import Comparison
from hw_course.compare.roofline import roofline
from hw_course.demo.pages.choices import lasting
from hw_course.demo.pages.parts import Html, aside, notice, tag
from hw_course.reports.document import Table
from hw_course.reports.page import render
from hw_course.reports.spreadsheet import as_csv
from hw_course.reports.worst_clips import worst_clips


def show_comparison(comparison: Comparison) -> None:
    document = comparison_document(comparison)
    st.html(tag("h3", document.title, class_="title"))
    undone, never_called, failures = lists(comparison.rows)
    if failures.lines:
        notice(in_one_message(failures.lines), "error")
    aside(f"{document.notes[0]}. {' '.join(document.notes[1:])}")
    table = Table(comparison.rows, [SWAP, RESULT, *speed_columns(comparison), *accuracy_columns()])
    st.html(tag("div", Html(render("table.html", table=table)), class_="ablation"))
    if (clips := worst_clips((row.name, row) for row in comparison.rows)).lines:
        aside("\n".join([f"{clips.heading}:", *(f"{label}: {text}" for label, text in clips.lines)]))
    if never_called.lines:
        notice(
            f"{never_called.heading}: {'; '.join(f'{ops} (in {rows})' for rows, ops in never_called.lines)}.", "warning"
        )
    if undone.lines:
        aside("\n".join(f"Swapping {rows} undoes {fusions}." for rows, fusions in undone.lines))
    if document.conclusions:
        st.subheader("What would save most", anchor=False)
        st.html(tag("ol", *(tag("li", text) for text in document.conclusions), class_="advice"))

    if names := metrics(comparison):
        st.subheader("Layer by layer", anchor=False)
        kept = lasting(f"metric of {names}", names[0], "default")
        metric = st.segmented_control("Show", names, required=True, label_visibility="collapsed", **kept)
        aside(METRICS[metric].meaning)
        show_chart(heat_map(comparison, metric), "heat-map")
    st.subheader("Roofline", anchor=False)
    if comparison.timed:
        show_chart(roofline(comparison), "roofline")
    else:
        aside("A roofline needs a GPU's times. The comparisons recorded on an H100 each have one.")

    st.code(comparison.command, language=None, wrap_lines=True)
    downloads = st.container(horizontal=True)
    downloads.download_button("Download the report", report_of(comparison), "report.html", "text/html")
    downloads.download_button("Download the CSV", as_csv(comparison.csv_records()), "report.csv", "text/csv")


@st.cache_data(show_spinner=False, max_entries=8, hash_funcs={Comparison: repr})
def report_of(comparison: Comparison) -> str:
    """Made before the click. Streamlit would delete a file that is made at the click before a slow browser has it."""
    return report_html(comparison)


def in_one_message(failures: Sequence[tuple[str, str]]) -> Html:
    """One wrong kernel fails many rows in many ways. The checker's findings come first, and the rest is folded away."""
    reasons = list(dict.fromkeys(reason for _, reason in failures))
    causes = [reason for reason in reasons if "`hw check " in reason] or reasons[:1]
    lines = "\n".join(f"{row}: {reason}" for row, reason in failures)
    advice = "The Progress page can look for the wrong line."
    return tag("div", "\n".join([*causes, advice]), tag("details", tag("summary", "Every failure, row by row"), lines))


def show_chart(chart: alt.LayerChart | alt.VConcatChart, name: str) -> None:
    """These charts are laid out to the pixel. Left to itself, Streamlit would shrink them, and move their labels."""
    as_drawn = chart.properties(autosize="pad").configure_axis(labelPadding=3, labelFlush=False)
    st.container(key=f"chart-{name}").altair_chart(as_drawn, width="content")
