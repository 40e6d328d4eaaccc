"""What the pages share.

Streamlit reads labels, captions and alerts as Markdown. So any text that is not ours, be it a transcript, a path or an
error, reaches the page only through `tag`, `st.code`, or a widget's options, which are shown as they are.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from html import escape
from pathlib import Path
from typing import Any, Literal, TypeVar

import streamlit as st
from streamlit.delta_generator import DeltaGenerator

from hw_course.check.sources import has_changed
from hw_course.demo.diff import differences
from hw_course.demo.options import Options
from hw_course.demo.plans import Usage, opening_plans, outline, slowness, vetted
from hw_course.demo.worker import Status, Worker
from hw_kernels.errors import UserError

T = TypeVar("T")
SIDES = ("A", "B")
WATCH_SECONDS = 0.3


@dataclass(frozen=True)
class Demo:
    options: Options
    on_gpu: bool
    worker: Worker


class Html(str):
    """Markup that `tag` made. Any other string is text."""


def tag(name: str, *children: str, **attributes: str) -> Html:
    """tag("p", "a < b", class_="note") -> <p class="note">a &lt; b</p>"""
    opening = "".join(f' {key.strip("_").replace("_", "-")}="{escape(value)}"' for key, value in attributes.items())
    inside = "".join(child if isinstance(child, Html) else escape(child) for child in children)
    return Html(f"<{name}{opening}>{inside}</{name}>")


def notice(text: str, kind: Literal["error", "warning", "info"]) -> None:
    st.html(tag("div", text, class_=f"notice {kind}", role="alert" if kind == "error" else "note"))


def aside(text: str) -> None:
    st.html(tag("p", text, class_="aside"))


def heading(title: str, purpose: str) -> None:
    st.html(tag("header", tag("h1", title), tag("p", purpose), class_="heading"))


@contextmanager
def faults_as_notices() -> Iterator[None]:
    try:
        yield
    except UserError as error:
        notice(str(error), "error")


def run(demo: Demo, job: Callable[..., T], *args: Any, draw: Callable[[Any], None] | None = None) -> T:
    """Run a job, and show how it is getting on. `draw` is given each draft that it publishes."""
    canvas, line, st.session_state.working = st.empty(), st.empty(), ""

    def show(status: Status) -> None:
        working = tag("p", tag("span", status.stage), f" {status.seconds:.0f} s", class_="working")
        if working != st.session_state.working:  # reading the state also lets Streamlit stop this script after a click
            line.html(working)
            st.session_state.working = working
        if draw and status.draft:
            with canvas.container():
                draw(status.draft)

    try:
        return demo.worker.run(job, *args, show=show)
    finally:
        canvas.empty()
        line.empty()


def look_over(demo: Demo, text: str, model: str) -> None:
    """Refuse a plan that cannot run, and say what there is to know before one does."""
    tables = outline(model)
    plan = vetted(text, demo.options.folders, tables)
    if todo := plan.unfinished(tables):
        notice(f"Still TODO, and so not run from your folder: {', '.join(todo)}.", "info")
    if warning := slowness(plan, tables, demo.on_gpu):
        notice(warning, "warning")


def two_plans(demo: Demo, model: str) -> list[str] | None:
    """Side by side. None, until both are fit to run."""
    plans, openings = [], opening_plans(outline(model), demo.on_gpu, demo.options.folders)
    for side, column, opening in zip(SIDES, st.columns(2), openings, strict=True):
        with column, faults_as_notices():
            text = st.text_input(f"Plan {side}", opening, key=f"plan {side} {model}", persist_state="session")
            look_over(demo, text, model)
            plans.append(text)
    return plans if len(plans) == len(SIDES) else None


def cards(plans: Sequence[str]) -> list[DeltaGenerator]:
    """A box for each plan's result, under the plan that made it."""
    boxes = []
    for side, column, plan in zip(SIDES, st.columns(2), plans, strict=True):
        boxes.append(column.container(border=True, key=f"result-{side}", height="stretch"))
        boxes[-1].html(tag("p", tag("b", side, class_=f"side side-{side}"), tag("code", plan), class_="plan"))
    return boxes


def run_both(
    demo: Demo, plans: Sequence[str], job: Callable[[str], tuple[Any, ...]], draw: Callable[[Any], None]
) -> list[Any]:
    """`job(plan)` is a job and its arguments. Each plan gives its result, or else the error that it met."""
    results: list[Any] = []
    for plan, card in zip(plans, cards(plans), strict=True):
        with card, faults_as_notices():
            try:
                results.append(run(demo, *job(plan), draw=draw))
            except UserError as error:
                results.append(error)
                raise
            draw(results[-1])
    return results


def show_both(plans: Sequence[str], results: Sequence[Any], draw: Callable[[Any, str | None], None]) -> None:
    """`draw` is given a result and, if the other plan ran too, its text."""
    texts = [None if isinstance(result, UserError) else result.text for result in results]
    for card, result, other in zip(cards(plans), results, reversed(texts), strict=True):
        with card:
            if isinstance(result, UserError):
                notice(str(result), "error")
            else:
                draw(result, other)
    if None not in texts:
        same = len({tuple(str(text).split()) for text in texts}) == 1
        aside("The two plans give the same words." if same else "The words that differ are marked.")


def words(text: str, other: str | None) -> None:
    pieces = differences(text, text if other is None else other)
    marked = (tag("mark", piece) if differs else piece for piece, differs in pieces)
    st.html(tag("p", *marked, class_="words", dir="auto"))


def figures(values: dict[str, str]) -> None:
    pairs = (tag("div", tag("dt", name), tag("dd", value)) for name, value in values.items())
    st.html(tag("dl", *pairs, class_="figures"))


def show_usage(demo: Demo, usage: Usage) -> None:
    remarks = [f"Calls: {', '.join(f'{count:,} to {backend}' for backend, count in usage.calls.items())}."]
    if usage.eager_because:
        remarks.append(f"No CUDA graph, since {usage.eager_because}.")
    if not demo.on_gpu and usage.calls.keys() - {"torch"}:
        remarks.append("Interpreted, so the times say nothing of a GPU's.")
    aside(" ".join(remarks))
    for kernel in usage.failed:
        notice(f"{kernel}, so this result may be wrong.", "warning")


def is_current(digests: Mapping[Path, str]) -> bool:
    """Whether a result's kernel files are as they were. If they are, the page is drawn again when one is saved."""
    if has_changed(digests):
        notice("A kernel file has changed since the last run, so its result is no longer shown.", "info")
        return False
    watch(digests)
    return True


def watch(digests: Mapping[Path, str]) -> None:
    @st.fragment(run_every=WATCH_SECONDS)
    def look() -> None:
        if has_changed(digests):
            st.rerun()

    if digests:
        look()
