"""Swap: choose each cell's backend, and see what that costs."""

from dataclasses import replace
from pathlib import Path
from shlex import quote

import streamlit as st

from hw_course.bench.request import SMALL_MODEL
from hw_course.compare import result
from hw_course.compare.result import read_comparison
from hw_course.demo import jobs
from hw_course.demo.grid import Grid
from hw_course.demo.pages import parts
from hw_course.demo.pages.board import remarks_on_cells, show_board
from hw_course.demo.pages.choices import keep, lasting, lasting_options, recall
from hw_course.demo.pages.comparison import show_comparison
from hw_course.demo.pages.parts import Demo
from hw_course.demo.pages.running import results
from hw_course.demo.plans import built_in_backends, outline, slowness, vetted

RECORDED = Path(result.__file__).with_name("recorded")
ROUNDED_MODEL, PUBLISHED_MODEL = "whisper-tiny-int8", "whisper-tiny"
ROUNDED_NOTE = (
    f"{ROUNDED_MODEL} is a copy of {PUBLISHED_MODEL} whose weights were rounded to 8 bits and then restored. No kernel "
    "ran in int8. That copy is not published, so the command for this comparison names the original."
)
VIEWS = "On this machine", "Recorded on an H100"
# Once for each run: wait until the new result is drawn, and then scroll to it.
SCROLL_TO_RESULT = """(function scroll() {
    if (window.scrolledTo === 'RUN') return;
    const result = document.querySelector('.st-key-result-comparison');
    if (document.querySelector('.working') || !result?.querySelector('.title, .notice')) return setTimeout(scroll, 100);
    window.scrolledTo = 'RUN';
    result.scrollIntoView();
})()"""


def page(demo: Demo) -> None:
    parts.heading("Swap", "Choose whose code runs each op in each layer, and see what that costs.")
    recall("view", VIEWS[0])
    here, recorded = st.tabs(VIEWS, key="view", on_change=lambda: keep("view", st.session_state.view))
    if here.open:
        with here:
            swap_here(demo)
    if recorded.open:
        with recorded:
            show_recorded()


def swap_here(demo: Demo) -> None:
    options, built_in = demo.options, built_in_backends()
    models = list(dict.fromkeys([*options.asr_models, *options.llm_models, SMALL_MODEL]))
    brushes = [*options.folders, *sorted(built_in, key=lambda name: name != "example")]
    first, second, third, fourth = st.columns([3, 3, 3, 1], vertical_alignment="bottom")
    model = first.selectbox("Model", format_func=labelled, **lasting_options("model", models))
    baseline = second.selectbox("Baseline", **lasting_options("baseline", built_in, -1 if demo.on_gpu else 0))
    brush = third.selectbox("Swap in", **lasting_options("brush", brushes))

    grid = recall(f"grid {model}", Grid(outline(model), baseline))
    grid.baseline = baseline
    fourth.button("Clear", on_click=grid.clear, width="stretch")
    plan = vetted(grid.plan, options.folders, grid.tables)
    st.bottom.container(key="plan").code(quote(plan.text), language=None, wrap_lines=True)
    by = st.bottom.segmented_control(
        "Rows",
        ["op", "layer"],
        required=True,
        format_func="by {}".format,
        label_visibility="collapsed",
        **lasting("rows", "op", "default"),
    )
    board, report = st.container(), st.container(key="result-comparison")
    with board:
        show_board(grid, plan, [*built_in, *options.folders], brush)
        if grid.usable and not demo.on_gpu:
            parts.aside(
                "Each row of a comparison runs the model several times. On a CPU, that can take a minute or two."
            )

    obstacle = None if grid.usable else "Click a cell, a layer or an op to swap it."
    (comparison,) = results(demo, "Compare", [(jobs.compare, model, plan.text, baseline, by)], [report], obstacle)
    slow = None if comparison else slowness(plan, grid.tables, demo.on_gpu)
    if remarks := " ".join(filter(None, [st.session_state.pop("refusal", None), *remarks_on_cells(grid, plan), slow])):
        parts.say(remarks, "warning")
    if comparison:
        with report:
            show_comparison(comparison)
    if run := st.session_state.get("last run of Compare"):
        parts.run_script("scroll", SCROLL_TO_RESULT.replace("RUN", run))


def labelled(model: str) -> str:
    return f"{model} (random weights)" if model == SMALL_MODEL else model


def show_recorded() -> None:
    files = {file.stem: file for file in sorted(RECORDED.glob("*.json"))}
    if not files:
        parts.say("This copy of the course holds no recorded comparisons. Make your own on the other tab.")
        return
    comparison = read_comparison(files[st.selectbox("Comparison", **lasting_options("recorded", files))])
    parts.say(f"Recorded on an {comparison.machine['device']}, and not measured on this machine.")
    if comparison.model == ROUNDED_MODEL:
        command = comparison.command.replace(ROUNDED_MODEL, PUBLISHED_MODEL)
        comparison = replace(comparison, command=command, notes=[ROUNDED_NOTE, *comparison.notes])
    show_comparison(comparison)
