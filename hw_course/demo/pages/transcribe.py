"""Transcribe: one recording, under two plans."""

from functools import partial
from hashlib import sha256

import streamlit as st
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_course.bench.data import AUDIO_SUFFIXES, find_clips
from hw_course.demo.pages import parts, sides
from hw_course.demo.pages.choices import keep, lasting, lasting_options, recall
from hw_course.demo.pages.parts import Demo
from hw_course.demo.speech import MELS, Heard, read_upload, spectrogram, transcribe
from hw_course.reports.units import duration

SOURCES = {  # each with what to do while it has given no recording
    "Sample": "Choose a sample.",
    "Upload": "Upload an audio file.",
    "Microphone": "Record yourself with the microphone.",
}


def page(demo: Demo) -> None:
    parts.heading("Transcribe", "One recording, heard under two plans.")
    left, right = st.columns([1, 2], gap="medium")
    audio, said, models = None, "", demo.options.asr_models
    with left:
        source = st.segmented_control(
            "Recording", list(SOURCES), required=True, **lasting("source", "Sample", "default")
        )
        with parts.faults_as_notices():
            audio, said = choose_sample() if source == "Sample" else receive(source)
        if audio is not None:
            st.image(spectrogram(audio), width="stretch", output_format="JPEG")
            parts.aside(f"What the model hears: {len(audio) / SAMPLE_RATE:.1f} s across, and {MELS} mels up to 8 kHz.")
    with right:
        model = st.selectbox("Model", **lasting_options("speech model", models))
        obstacle, draw = SOURCES[source] if audio is None else None, partial(show_heard, demo)
        sides.side_by_side(demo, "Transcribe", transcribe, model, audio, said, obstacle=obstacle, draw=draw)


def choose_sample() -> tuple[Tensor, str]:
    files = {clip.transcript: clip.path for clip in find_clips()}
    said = st.selectbox("Sample (synthetic speech)", **lasting_options("sample", files))
    st.audio(files[said], format="audio/flac")
    return load_audio(files[said]), said


def receive(source: str) -> tuple[Tensor | None, str]:
    """A browser lets no page fill in a file chooser. So after a reload the chooser is empty, and the file is ours."""

    def keep_file() -> None:
        keep(source, st.session_state[f"new {source}"])

    if source == "Upload":
        st.file_uploader("Audio file", sorted(AUDIO_SUFFIXES), key="new Upload", on_change=keep_file)
    else:
        st.audio_input("Speak", key="new Microphone", on_change=keep_file)
    if (file := recall(source, None)) is None:
        return None, ""
    content = file.getvalue()
    audio = read_upload(file.name, content)
    if st.session_state[f"new {source}"] is None:
        parts.aside(f"Kept from before: {file.name}")
    st.audio(content, format=file.type)
    key = f"said {sha256(content).hexdigest()}"
    return audio, st.text_input("What is said, if you want a word error rate", **lasting(key, ""))


def show_heard(demo: Demo, heard: Heard, other: str | None = None) -> None:
    sides.words(heard.text, other)
    sides.figures(
        {
            **({"word error rate": f"{heard.errors.rate:.1%}"} if heard.errors else {}),
            "time": duration(1e3 * heard.seconds),
            "real-time factor": f"{heard.real_time_factor:.2g}",
            "tokens": str(heard.tokens),
        }
    )
    sides.show_usage(demo, heard.usage)
    if heard.errors:
        parts.aside(
            f"The rate compares these normalised texts.\nsaid: {heard.errors.said}\nheard: {heard.errors.heard}"
        )
