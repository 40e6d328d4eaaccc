"""The frame around the pages. Streamlit runs `main` again from the top at every click."""

import sys
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import streamlit as st

from hw_course.check.sources import digest_of
from hw_course.demo.options import read_options
from hw_course.demo.pages import generate, progress, swap, transcribe
from hw_course.demo.pages.choices import recognise_browser
from hw_course.demo.pages.parts import Demo, faults_as_notices
from hw_course.demo.serving import require_private
from hw_course.demo.worker import Worker
from hw_llm_decode.loading import choose_device

PAGES = {"Transcribe": transcribe.page, "Generate": generate.page, "Swap": swap.page, "Progress": progress.page}


@st.cache_resource(show_spinner=False)
def start() -> Demo:
    """Once, for all tabs."""
    options = read_options(sys.argv[1:])
    device = choose_device(options.device)
    return Demo(options, device.type == "cuda", Worker(str(device), options.dtype))


def main() -> None:
    st.set_page_config(page_title="Kernel Homework", layout="wide")
    st.html(Path(__file__).with_name("pages") / "style.css")
    with faults_as_notices():
        require_private(st.get_option)
        demo = start()
        pages = [st.Page(partial(page, demo), title=title, url_path=title.lower()) for title, page in PAGES.items()]
        page, files = st.navigation(pages, position="top"), state_of(demo.options.folders)
        recognise_browser()
        with faults_as_notices():
            page.run()

        @st.fragment(run_every=0.2 if page.title == "Progress" else 0.5)  # seconds
        def draw_again_after_a_save() -> None:
            if state_of(demo.options.folders) != files:
                st.rerun()

        draw_again_after_a_save()


def state_of(folders: Sequence[str]) -> list[str]:
    """This changes when a kernel file or one of its helpers is saved, added or removed."""
    return [digest_of(*files) for folder in folders if (files := list(Path(folder).expanduser().glob("*.py")))]
