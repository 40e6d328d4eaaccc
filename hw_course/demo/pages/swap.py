"""Swap: choose each cell's backend, and see what that costs."""

from pathlib import Path
from typing import cast

import streamlit as st

from hw_course.compare import result
from hw_course.compare.result import read_comparison
from hw_course.compare.swaps import By
from hw_course.demo import jobs
from hw_course.demo.grid import Grid
from hw_course.demo.pages import parts
from hw_course.demo.pages.board import show_board
from hw_course.demo.pages.comparison import show_comparison
from hw_course.demo.pages.parts import Demo
from hw_course.demo.plans import built_in_backends, digests, outline, vetted

RECORDED = Path(result.__file__).with_name("recorded")


def page(demo: Demo) -> None:
    parts.heading("Swap", "Choose whose code runs each op in each layer, and see what that costs.")
    here, recorded = st.tabs(["On this machine", "Recorded on an H100"], key="where", on_change="rerun")
    if here.open:
        with here, parts.faults_as_notices():
            swap_here(demo)
    if recorded.open:
        with recorded, parts.faults_as_notices():
            show_recorded()


def swap_here(demo: Demo) -> None:
    options, built_in = demo.options, built_in_backends()
    backends = [*built_in, *options.folders]
    first, second, third, fourth = st.columns([3, 3, 3, 1], vertical_alignment="bottom")
    model = first.selectbox("Model", [*options.asr_models, *options.llm_models], key="model", persist_state="session")
    baseline = second.selectbox(
        "Baseline", built_in, index=len(built_in) - 1 if demo.on_gpu else 0, key="baseline", persist_state="session"
    )
    brushes = [*options.folders, *sorted(built_in, key=lambda name: name != "example")]
    brush = third.selectbox("Swap in", brushes, key="brush", persist_state="session")

    grid: Grid = st.session_state.setdefault(f"grid {model} {baseline}", Grid(outline(model), baseline))
    fourth.button("Clear", on_click=grid.choices.clear, width="stretch")
    show_board(grid, vetted(grid.plan, options.folders, grid.tables), backends, brush)

    wide, middle, narrow = st.columns([7, 2, 1.4], vertical_alignment="center")
    wide.container(key="plan").code(grid.plan, language=None, wrap_lines=True)
    by = middle.segmented_control(
        "Rows", ["op", "layer"], default="op", required=True, format_func="by {}".format, label_visibility="collapsed"
    )
    wanted = narrow.button("Compare", type="primary", disabled=not grid.choices, width="stretch")
    parts.look_over(demo, grid.plan, model)
    if grid.choices and not demo.on_gpu:
        parts.aside(
            "Each row of a comparison runs the whole model several times. On a CPU, that can take a minute or two."
        )

    asked = model, grid.plan, baseline, cast(By, by)
    if wanted:
        st.session_state.pop("comparison", None)
        st.session_state.comparison = asked, digests(grid.plan), parts.run(demo, jobs.compare, *asked)
    if "comparison" in st.session_state:
        compared, files, comparison = st.session_state.comparison
        if parts.is_current(files):
            if compared != asked:
                parts.notice("Below is the last comparison, from before your latest change.", "info")
            show_comparison(comparison)


def show_recorded() -> None:
    file = st.selectbox("Comparison", sorted(RECORDED.glob("*.json")), format_func=lambda file: file.stem)
    if file is None:
        parts.notice("This copy of the course holds no recorded comparisons.", "info")
        return
    comparison = read_comparison(file)
    parts.notice(f"Recorded on an {comparison.machine['device']}, and not measured on this machine.", "info")
    show_comparison(comparison)
