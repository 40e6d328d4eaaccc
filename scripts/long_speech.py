"""Transcribe long recordings with our Whisper and with transformers' long-form decoding, on a CPU.

    python scripts/long_speech.py FOLDER

The recordings are joined from the clips in FOLDER, which has LibriSpeech's layout. This takes about seven minutes.
"""

import json
import sys
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from random import Random
from typing import Any

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_asr.transcribe import DEFAULT_MODEL, load_recognizer
from hw_course.bench.data import find_clips
from hw_course.harness.word_errors import word_error_rate
from tables import ROOT, result, table

KINDS = {"with no pauses": (14, 45), "with pauses": (4, 175)}  # how many recordings, and their least seconds
FRAME = SAMPLE_RATE // 50


def without_pauses(audio: Tensor) -> Tensor:
    loudness = audio.unfold(0, FRAME, FRAME).std(dim=1)
    (voiced,) = torch.where(loudness > 0.06 * loudness.max())
    return audio[voiced[0] * FRAME : (voiced[-1] + 1) * FRAME]


def recordings(folder: Path, kind: str) -> Iterator[tuple[Tensor, str]]:
    """In half of the recordings, the speaker changes at almost every sentence."""
    clips, random, (count, seconds) = find_clips(folder), Random(2), KINDS[kind]
    for number in range(count):
        first = random.randrange(len(clips))
        parts, said = list[Tensor](), []
        for clip in random.sample(clips, len(clips)) if number % 2 else clips[first:] + clips[:first]:
            if sum(map(len, parts)) < seconds * SAMPLE_RATE:
                audio = load_audio(clip.path)
                parts.append(audio if kind == "with pauses" else without_pauses(audio))
                said.append(clip.transcript)
        yield torch.cat(parts), " ".join(said)


def transcribers() -> dict[str, Callable[[Tensor], str]]:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor

    ours = load_recognizer(DEFAULT_MODEL, "torch", "cpu")
    model: Any = WhisperForConditionalGeneration.from_pretrained(DEFAULT_MODEL)
    processor: Any = WhisperProcessor.from_pretrained(DEFAULT_MODEL)

    def theirs(audio: Tensor) -> str:
        options = {"truncation": False, "padding": "longest", "return_attention_mask": True, "return_tensors": "pt"}
        tokens = model.generate(
            **processor(audio.numpy(), sampling_rate=SAMPLE_RATE, **options), return_timestamps=True
        )
        return str(processor.decode(tokens[0], skip_special_tokens=True))

    return {"ours": lambda audio: ours.transcribe([audio])[0].text, "transformers": theirs}


def measured(folder: Path) -> Iterator[dict[str, Any]]:
    """The two take turns on each recording, so that a change in the machine's load affects both."""
    ways = transcribers()
    for kind in KINDS:
        audios, said = zip(*recordings(folder, kind), strict=True)
        heard, seconds = {name: list[str]() for name in ways}, dict.fromkeys(ways, 0.0)
        for audio in audios:
            for name, transcribe in ways.items():
                start = time.perf_counter()
                heard[name].append(transcribe(audio))
                seconds[name] += time.perf_counter() - start
        row = {"kind": kind, "recordings": len(audios), "seconds": round(sum(map(len, audios)) / SAMPLE_RATE)}
        for name in ways:
            errors = word_error_rate(said, heard[name], ["en"] * len(said))
            assert errors
            yield row | {"name": name, "wer": round(errors.rate, 4), "seconds_taken": round(seconds[name], 1)}


def long_speech() -> str:
    def cells(row: dict[str, Any]) -> tuple[str, ...]:
        audio = f"{row['recordings']} of about {row['seconds'] / row['recordings']:.0f} s, {row['kind']}"
        return audio, row["name"], f"{row['wer']:.1%}", f"{row['seconds_taken']:.0f} s"

    return table(("recordings", "decoder", "word error rate", "time"), map(cells, result("long-speech", "cpu")))


if __name__ == "__main__":
    rows = ",\n".join(map(json.dumps, measured(Path(sys.argv[1]))))
    (ROOT / "results/cpu/long-speech.json").write_text(f"[\n{rows}\n]\n")
