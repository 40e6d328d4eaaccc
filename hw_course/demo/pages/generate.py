"""Generate: one prompt, under two plans, and the experts that each token went to."""

from collections.abc import Sequence
from functools import partial

import streamlit as st

from hw_course.demo.experts import experts_chart
from hw_course.demo.pages import parts
from hw_course.demo.pages.parts import SIDES, Demo
from hw_course.demo.plans import digests
from hw_course.demo.writing import Answer, generate
from hw_course.reports.units import duration
from hw_kernels.errors import UserError


def page(demo: Demo) -> None:
    parts.heading("Generate", "One prompt, answered under two plans, one after the other.")
    wide, middle, narrow, last = st.columns([6, 2, 2, 2], vertical_alignment="bottom")
    prompt = wide.text_input("Prompt", "Why is the sky blue?", max_chars=2000, key="prompt", persist_state="session")
    model = middle.selectbox("Model", demo.options.llm_models, key="language model", persist_state="session")
    limit = narrow.number_input("Most tokens", min_value=1, max_value=1024, value=128 if demo.on_gpu else 24)
    raw = not last.toggle("Chat template", value=True)

    plans, draw = parts.two_plans(demo, model), partial(show_answer, demo)
    if st.button("Generate", type="primary", disabled=plans is None) and plans:
        files = digests(*plans)
        results = parts.run_both(demo, plans, lambda plan: (generate, model, plan, prompt, limit, raw), draw)
        st.session_state.answers = (model, prompt), files, plans, results
        st.rerun()
    if "answers" in st.session_state:
        asked, files, plans, results = st.session_state.answers
        if asked == (model, prompt) and parts.is_current(files):
            parts.show_both(plans, results, draw)
            show_experts(results)


def show_answer(demo: Demo, answer: Answer, other: str | None = None) -> None:
    rate, wait = answer.tokens_per_s, answer.first_token_seconds
    parts.words(answer.text, other)
    parts.figures(
        {
            "tokens/s": "–" if rate is None else f"{rate:,.1f}",
            "first token": "–" if wait is None else duration(1e3 * wait),
            "tokens": str(len(answer.arrivals)),
        }
    )
    if answer.usage:
        parts.show_usage(demo, answer.usage)


def show_experts(results: Sequence[Answer | UserError]) -> None:
    answers = {side: each for side, each in zip(SIDES, results, strict=True) if isinstance(each, Answer)}
    routes = {side: answer.routes for side, answer in answers.items() if answer.routes}
    if not routes:
        if any(answer.arrivals for answer in answers.values()):
            parts.aside("This model is dense: it has no experts to picture.")
        return

    st.subheader("Where each token went", anchor=False)
    controls = st.container(horizontal=True, gap="large")
    side = controls.segmented_control("Plan", list(routes), default=next(iter(routes)), required=True)
    scopes = list(routes[side].chosen)
    scope = controls.select_slider("Layer", scopes) if len(scopes) > 1 else scopes[0]
    st.altair_chart(experts_chart(routes[side], scope), width="stretch")
