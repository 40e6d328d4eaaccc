"""One job under two plans, side by side."""

from collections.abc import Callable
from typing import Any

import streamlit as st

from hw_course.demo.diff import differences
from hw_course.demo.pages.choices import lasting
from hw_course.demo.pages.parts import Demo, aside, notice, say, tag
from hw_course.demo.pages.running import results
from hw_course.demo.plans import Usage, opening_plans, outline, slowness, unquoted, vetted
from hw_kernels.errors import UserError

SIDES = ("A", "B")


def side_by_side(
    demo: Demo,
    verb: str,
    job: Callable[..., Any],
    model: str,
    *args: Any,
    obstacle: str | None,
    draw: Callable[..., None],
) -> list[Any]:
    """Ask for two plans, and show `job(workshop, model, plan, *args)` for each. Returns each side's result, or None.

    `draw` is given a result and, if the other side has a result too, the other side's text.
    """
    calls, cards, openings = [], [], opening_plans(outline(model), demo.on_gpu, demo.options.folders)
    for side, column, opening in zip(SIDES, st.columns(2), openings, strict=True):
        with column:
            plan = unquoted(st.text_input(f"Plan {side}", **lasting(f"plan {side} {model}", opening)))
            calls.append((job, model, plan, *args))
            cards.append(st.container(key=f"result-{side}"))
            try:
                look_over(demo, plan, model)
            except UserError as error:
                notice(str(error), "error")
                obstacle = obstacle or f"Plan {side} cannot run. Change it, or fix the file that its message names."

    values = results(demo, verb, calls, cards, obstacle, draw)
    texts = [value and value.text for value in values]
    for card, value, other in zip(cards, values, reversed(texts), strict=True):
        if value:
            with card:
                draw(value, other)
    if all(values):
        same = texts[0].split() == texts[1].split()
        say("The two plans give the same words." if same else "The words that differ are marked.")
    return values


def look_over(demo: Demo, text: str, model: str) -> None:
    """Refuse a plan that cannot run, and say what there is to know before one does."""
    tables = outline(model)
    plan = vetted(text, demo.options.folders, tables)
    if todo := plan.unfinished(tables):
        notice(f"Still TODO, and so not run from your folder: {', '.join(todo)}.", "info")
    if warning := slowness(plan, tables, demo.on_gpu):
        notice(warning, "warning")


def words(text: str, other: str | None) -> None:
    pieces = differences(text, text if other is None else other)
    marked = [tag("mark", piece) if differs else piece for piece, differs in pieces]
    st.html(tag("p", *marked if text.strip() else [tag("i", "(no words)")], class_="words", dir="auto"))


def figures(values: dict[str, str]) -> None:
    pairs = (tag("div", tag("dt", name), tag("dd", value)) for name, value in values.items())
    st.html(tag("dl", *pairs, class_="figures"))


def show_usage(demo: Demo, usage: Usage) -> None:
    if usage.failed:
        notice(f"{'; '.join(map(str, usage.failed))}, so this result may be wrong.", "warning")
    calls = ", ".join(f"{count:,} to {backend}" for backend, count in usage.calls.items())
    remarks = [f"Calls: {calls or 'none'}."]
    if usage.eager_because:
        remarks.append(f"No CUDA graph, since {usage.eager_because}.")
    if not demo.on_gpu and usage.calls.keys() - {"torch"}:
        remarks.append("Interpreted, so the times say nothing of a GPU's.")
    aside(" ".join(remarks))
