"""Run jobs from a page. The bar at the bottom of the window says how they are going, or what to do next."""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar
from uuid import uuid4

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from hw_course.demo.pages.choices import keep, recall
from hw_course.demo.pages.parts import Demo, notice, say, tag
from hw_course.demo.results import Call, Outcome, Run
from hw_course.demo.worker import Status
from hw_course.harness.child import ignore
from hw_kernels.errors import UserError, warnings_to

T = TypeVar("T")


def run(
    demo: Demo,
    job: Callable[..., T],
    *args: Any,
    draw: Callable[[Any], None] = ignore,
    on_stop: Callable[[], None] = ignore,
) -> T:
    """Run a job, and show how it is getting on. `draw` is given each draft that the job publishes."""
    canvas, place, st.session_state.working = st.empty(), st.bottom.empty(), ""
    row = place.container(horizontal=True, vertical_alignment="center")
    row.button("Stop", key=f"stop {uuid4()}", on_click=on_stop)  # like any click, it interrupts this script
    line = row.empty()

    def show(status: Status) -> None:
        text = str(status)
        if text != st.session_state.working:  # reading the state also lets Streamlit stop this script after a click
            line.html(tag("p", text, class_="working"))
            st.session_state.working = text
        if status.draft:
            with canvas.container():
                draw(status.draft)

    try:
        return demo.worker.run(job, *args, show=show)
    finally:
        canvas.empty()
        place.empty()


def results(
    demo: Demo,
    verb: str,
    calls: Sequence[Call],
    places: Sequence[DeltaGenerator],
    obstacle: str | None,
    draw: Callable[[Any], None] = ignore,
) -> list[Any]:
    """Offer a button that makes the calls, unless an obstacle says what the student must do first.

    Returns the value of each call, or None if it has no value for the present inputs. Each call's drafts, warnings and
    error go to its place on the page.
    """
    is_pressed, nothing = st.bottom.button(verb, type="primary", disabled=bool(obstacle)), [None] * len(calls)
    if obstacle:
        say(obstacle)
        return nothing

    wanted = Run(calls)
    if is_pressed:
        keep(verb, wanted)  # from here on the old result is gone, even if this run is stopped
        for call, place in zip(calls, places, strict=True):
            with place:
                wanted.outcomes.append(attempt(demo, call, draw))
        st.session_state[f"last run of {verb}"] = uuid4().hex
        st.rerun()

    last: Run | None = recall(verb, None)
    if last is None:
        return nothing
    if reason := last.why_not_shown(wanted):
        say(f"{reason} Press {verb} for a new result.")
        return nothing
    if any(outcome.error for outcome in last.outcomes):
        say(f"The run ended with the error in red. Fix its cause, and press {verb} again.")
    for outcome, place in zip(last.outcomes, places, strict=True):
        with place:
            for warning in dict.fromkeys(outcome.warnings):
                notice(warning, "warning")
            if outcome.error:
                notice(outcome.error, "error")
    return [outcome.value for outcome in last.outcomes]


def attempt(demo: Demo, call: Call, draw: Callable[[Any], None]) -> Outcome:
    outcome = Outcome()
    try:
        with warnings_to(outcome.warnings.append):
            outcome.value = run(demo, *call, draw=draw)
    except UserError as error:
        outcome.error = str(error)
        notice(outcome.error, "error")
    else:
        draw(outcome.value)
    return outcome
