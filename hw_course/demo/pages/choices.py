"""A student's choices outlast a change of page and a reload.

Streamlit forgets a tab's state when the tab is reloaded. So each choice is also kept for the browser, which a cookie
names, and a new tab starts from those choices. They stay in this process's memory, and end with it.
"""

from collections.abc import Iterable
from typing import Any, TypeVar
from uuid import uuid4

import streamlit as st

from hw_course.demo.pages.parts import run_script

T = TypeVar("T")
COOKIE = "kernel_homework_browser"


@st.cache_resource(show_spinner=False, max_entries=20)
def choices_of(browser: str) -> dict[str, Any]:
    return {}


def recognise_browser() -> None:
    if not (browser := st.context.cookies.get(COOKIE)):
        browser = st.session_state.setdefault("browser", uuid4().hex)
        run_script("cookie", f"document.cookie = '{COOKIE}={browser}; path=/; SameSite=Strict'")
    st.session_state.choices = choices_of(browser)


def recall(key: str, default: T) -> T:
    """This tab's value; or else the last one that any tab of this browser kept; or else the default."""
    value: T = st.session_state.setdefault(key, st.session_state.choices.setdefault(key, default))
    return value


def keep(key: str, value: object) -> None:
    st.session_state[key] = st.session_state.choices[key] = value


def lasting(key: str, default: object, argument: str = "value") -> dict[str, Any]:
    """The arguments that make a widget's value last, as in `st.toggle("Loud", **lasting("loud", True))`.

    The kept value becomes the widget's own default, which the widget takes as `argument`. Streamlit's `persist_state`
    is not enough: after two quick clicks, a slow browser draws a widget that comes back with its default.
    """
    widget = f"widget {key}"
    return {argument: recall(key, default), "key": widget, "on_change": lambda: keep(key, st.session_state[widget])}


def lasting_options(key: str, options: Iterable[str], first: int = 0) -> dict[str, Any]:
    """The same for a select box, which takes its default as an index. It starts at the option `first`."""
    listed = list(options)
    kept = recall(key, listed[first])
    return lasting(key, kept, "index") | {"options": listed, "index": listed.index(kept) if kept in listed else 0}
