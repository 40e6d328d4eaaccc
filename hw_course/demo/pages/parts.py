"""What the pages share.

Streamlit reads labels, captions and alerts as Markdown. So any text that is not ours, be it a transcript, a path or an
error, reaches the page only through `tag`, `st.code`, or a widget's options, which are shown as they are.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from html import escape
from typing import Literal

import streamlit as st

from hw_course.demo.options import Options
from hw_course.demo.worker import Worker
from hw_kernels.errors import UserError, warnings_to

Kind = Literal["error", "warning", "info"]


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


def notice(text: str, kind: Kind) -> None:
    st.html(tag("div", text, class_=f"notice {kind}", role="alert" if kind == "error" else "note"))


def aside(text: str) -> None:
    st.html(tag("p", text, class_="aside"))


def run_script(name: str, code: str) -> None:
    """For our own JavaScript only."""
    st.container(key=f"script-{name}").html(f"<script>{code}</script>", unsafe_allow_javascript=True)


def heading(title: str, purpose: str) -> None:
    st.html(tag("header", tag("h1", title), tag("p", purpose), class_="heading"))


def say(text: str, kind: Kind = "info") -> None:
    """Say it in the bar at the bottom of the window, which is in sight however far the page is scrolled."""
    with st.bottom:
        notice(text, kind)


@contextmanager
def faults_as_notices() -> Iterator[None]:
    """Warnings and a user's errors go to the bar."""
    try:
        with warnings_to(partial(say, kind="warning")):
            yield
    except UserError as error:
        say(str(error), "error")
