"""Generate: one prompt, under two plans, and the experts that each token went to."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from hw_course.demo.experts import experts_chart
from hw_course.demo.pages import parts, sides
from hw_course.demo.pages.choices import lasting, lasting_options
from hw_course.demo.pages.parts import Demo
from hw_course.demo.writing import Answer, generate
from hw_course.reports.units import duration


def page(demo: Demo) -> None:
    parts.heading("Generate", "One prompt, answered under two plans, one after the other.")
    wide, middle, narrow, last = st.columns([6, 2, 2, 2], vertical_alignment="bottom")
    prompt = wide.text_input("Prompt", max_chars=2000, **lasting("prompt", "Why is the sky blue?"))
    model = middle.selectbox("Model", **lasting_options("language model", demo.options.llm_models))
    limit = narrow.number_input("Most tokens", 1, 1024, **lasting("most tokens", 128 if demo.on_gpu else 24))
    raw = not last.toggle("Chat template", **lasting("chat template", True))

    obstacle, draw = None if prompt.strip() else "Type a prompt, and press Enter.", partial(show_answer, demo)
    answers = sides.side_by_side(demo, "Generate", generate, model, prompt, limit, raw, obstacle=obstacle, draw=draw)
    with st.container(key="result-experts"):
        show_experts(model, answers)


def show_answer(demo: Demo, answer: Answer, other: str | None = None) -> None:
    rate, wait = answer.tokens_per_s, answer.first_token_seconds
    sides.words(answer.text, other)
    if answer.is_cut_off:
        parts.aside("The answer was cut off here. For a longer one, raise Most tokens.")
    sides.figures(
        {
            "tokens/s": "–" if rate is None else f"{rate:,.1f}",
            "first token": "–" if wait is None else duration(1e3 * wait),
            "tokens": str(len(answer.arrivals)),
        }
    )
    if answer.usage:
        sides.show_usage(demo, answer.usage)


def show_experts(model: str, results: Sequence[Answer | None]) -> None:
    answers = {side: each for side, each in zip(sides.SIDES, results, strict=True) if each}
    routes = {side: answer.routes for side, answer in answers.items() if answer.routes}
    if not routes:
        if any(answer.arrivals for answer in answers.values()):
            parts.aside("This model is dense: it has no experts to picture.")
        return

    st.subheader("Where each token went", anchor=False)
    controls = st.container(horizontal=True, gap="large")
    side = next(iter(routes))
    if len(routes) > 1:
        side = controls.segmented_control(
            "Plan", list(routes), required=True, **lasting("pictured side", side, "default")
        )
    scope = controls.selectbox("Layer", width=220, **lasting_options(f"pictured layer {model}", routes[side].chosen))
    st.altair_chart(experts_chart(routes[side], scope), width="stretch")
