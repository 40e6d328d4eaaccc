"""One recording: read it, draw it, and time its transcription."""

from dataclasses import dataclass
from io import BytesIO

import numpy as np
import torch.nn.functional as F
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, read_audio
from hw_asr.mel import LogMel
from hw_asr.transcribe import build_recognizer
from hw_course.demo.plans import Usage, usage_of
from hw_course.demo.workshop import Workshop, is_interpreted
from hw_course.harness.in_child import stage, tick
from hw_course.harness.timing import time_runs
from hw_course.harness.word_errors import WordErrors, word_error_rate
from hw_kernels.errors import UserError

SHORTEST_SECONDS, LONGEST_SECONDS = 0.1, 300
MELS = 80
QUIET_TO_LOUD = np.array([(8, 8, 32), (70, 20, 115), (180, 55, 120), (250, 135, 95), (252, 250, 190)])  # RGB


@dataclass(frozen=True)
class Heard:
    text: str
    tokens: int
    seconds: float
    real_time_factor: float  # the time taken, over the recording's length
    errors: WordErrors | None  # None if the user has not typed what was said
    usage: Usage


def read_upload(name: str, content: bytes) -> Tensor:
    """The sender chooses `name`, so it goes into messages and never into a path."""
    audio = read_audio(BytesIO(content), name)
    seconds = len(audio) / SAMPLE_RATE
    if seconds < SHORTEST_SECONDS:
        raise UserError(f"{name}: the recording is too short to hold a word")
    if seconds > LONGEST_SECONDS:
        raise UserError(f"{name}: the page takes {LONGEST_SECONDS // 60} minutes at most; `hw transcribe` takes hours")
    return audio


def spectrogram(audio: Tensor, height: int = 320, width: int = 1400) -> np.ndarray:
    """The log-mel as a picture, uint8 [height, width, 3], with time running right and pitch running up."""
    mel = LogMel(MELS, audio.device)(audio[None]).transpose(1, 2).flip(1)
    pixels = F.interpolate(mel[None], (height, width), mode="bilinear", antialias=True)[0, 0].numpy()
    levels = pixels.min() + np.linspace(0, 2, len(QUIET_TO_LOUD))  # the log-mel spans 2 at most
    return np.stack([np.interp(pixels, levels, channel) for channel in QUIET_TO_LOUD.T], axis=-1).astype(np.uint8)


def transcribe(workshop: Workshop, name: str, plan: str, audio: Tensor, said: str = "") -> Heard:
    """The second of two runs is timed, since the first compiles and records. The interpreter does neither."""
    with workshop.model(build_recognizer, name, plan) as model:
        if not is_interpreted(model):
            stage("Warming up")
            model.transcribe([audio], watch=tick)
            model.plan.calls.clear()

        stage("Transcribing")
        timing, (transcript,) = time_runs(lambda: model.transcribe([audio], watch=tick), model.weights.device)
        usage = usage_of(model)

    text, tokens, seconds = transcript.text.strip(), len(transcript.token_ids), timing.ms / 1e3
    errors = word_error_rate([said], [text], [transcript.language])
    return Heard(text, tokens, seconds, seconds * SAMPLE_RATE / len(audio), errors, usage)
