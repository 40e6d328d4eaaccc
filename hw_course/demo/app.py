"""The frame around the pages. Streamlit runs `main` again from the top at every click."""

import sys
from functools import partial
from pathlib import Path

import streamlit as st

from hw_course.demo.options import read_options
from hw_course.demo.pages import generate, progress, swap, transcribe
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
        st.navigation(pages, position="top").run()
