"""Transcribe: one recording, under two plans."""

from functools import partial

import streamlit as st
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_course.bench.data import AUDIO_SUFFIXES, find_clips
from hw_course.demo.pages import parts
from hw_course.demo.pages.parts import Demo
from hw_course.demo.plans import digests
from hw_course.demo.speech import MELS, Heard, read_upload, spectrogram, transcribe
from hw_course.reports.units import duration


def page(demo: Demo) -> None:
    parts.heading("Transcribe", "One recording, heard under two plans.")
    left, right = st.columns([2, 3], gap="medium")
    audio, said = None, ""
    with left:
        top = st.container(horizontal=True)
        source = top.segmented_control("Recording", ["Sample", "Upload", "Microphone"], default="Sample", required=True)
        model = top.selectbox("Model", demo.options.asr_models)
        with parts.faults_as_notices():
            audio, said = choose_sample() if source == "Sample" else receive(source)
    with right:
        if audio is not None:
            st.image(spectrogram(audio), width="stretch", output_format="JPEG")
            parts.aside(f"What the model hears: {len(audio) / SAMPLE_RATE:.1f} s across, and {MELS} mels up to 8 kHz.")

    plans, draw = parts.two_plans(demo, model), partial(show_heard, demo)
    if st.button("Transcribe", type="primary", disabled=audio is None or plans is None) and plans:
        files = digests(*plans)
        results = parts.run_both(demo, plans, lambda plan: (transcribe, model, plan, audio, said), draw)
        st.session_state.heard = audio, files, plans, results
        st.rerun()
    if "heard" in st.session_state:
        heard, files, plans, results = st.session_state.heard
        if audio is not None and audio.equal(heard) and parts.is_current(files):
            parts.show_both(plans, results, draw)


def choose_sample() -> tuple[Tensor, str]:
    clip = st.selectbox("Sample (synthetic speech)", find_clips(), format_func=lambda clip: clip.transcript)
    st.audio(clip.path, format="audio/flac")
    return load_audio(clip.path), clip.transcript


def receive(source: str) -> tuple[Tensor | None, str]:
    file = st.file_uploader("Audio file", sorted(AUDIO_SUFFIXES)) if source == "Upload" else st.audio_input("Speak")
    if file is None:
        return None, ""
    audio = read_upload(file.name, file.getvalue())
    if source == "Upload":
        st.audio(file, format=file.type)
    return audio, st.text_input("What is said, if you want a word error rate", key=f"said {file.file_id}")


def show_heard(demo: Demo, heard: Heard, other: str | None = None) -> None:
    parts.words(heard.text or "(no words)", other)
    parts.figures(
        {
            **({"word error rate": f"{heard.errors.rate:.1%}"} if heard.errors else {}),
            "time": duration(1e3 * heard.seconds),
            "real-time factor": f"{heard.real_time_factor:.2g}",
            "tokens": str(heard.tokens),
        }
    )
    if heard.errors:
        parts.aside(
            f"The rate compares these normalised texts.\nsaid: {heard.errors.said}\nheard: {heard.errors.heard}"
        )
    parts.show_usage(demo, heard.usage)
