"""Read an audio file, and convert it to the models' input format: one channel at 16 kHz."""

import io
import re
from collections.abc import Iterable, Iterator
from contextlib import nullcontext, suppress
from pathlib import Path
from typing import BinaryIO

import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UserError

SAMPLE_RATE = 16_000
MAX_SECONDS = 4 * 60 * 60

BLOCK = 65_536  # frames decoded at a time, so that memory use depends on the size of the result and not of the source
DAMAGED = "the file is truncated or damaged"
MP4_OR_MP3 = re.compile(rb"....ftyp|ID3|\xff[\xe0-\xfd]", re.DOTALL)

# A program that writes to a pipe cannot go back to fill in the header. It leaves a length of zero, or a huge length.
UNSIZED_WAV = (b"RIFF\0\0\0\0", b"RIFF\x24\0\0\0")
ENDLESS = 0x7F00_0000
UNKNOWN_FRAMES = 2**63 - 1


def load_audio(path: str | Path) -> Tensor:
    """WAV, FLAC, AIFF, Ogg, Opus, MP3 or the MP4 family -> float32 [samples]"""
    try:
        with Path(path).open("rb") as file:
            head = file.read(8)
            if not head:
                raise UserError("the file is empty")
            file.seek(0)
            if head in UNSIZED_WAV:  # a size of 8 is libsndfile's own mark for "read to the end"
                return _read_soundfile(io.BytesIO(b"RIFF\x08\0\0\0" + file.read()[8:]))
            return _read_av(file) if MP4_OR_MP3.match(head) else _read_soundfile(file)
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error
    except UserError as error:
        raise UserError(f"{path}: {error}") from error


def _read_soundfile(file: BinaryIO) -> Tensor:
    import soundfile

    try:
        sound = soundfile.SoundFile(file)
    except (soundfile.SoundFileError, TypeError) as error:  # TypeError: a name that ends in .raw
        raise UserError("not audio in a known format (WAV, FLAC, AIFF, Ogg, MP3, MP4), or truncated") from error

    def blocks() -> Iterator[np.ndarray]:
        while len(block := sound.read(BLOCK, dtype="float32", always_2d=True)):
            yield block

    with sound:
        sound.seekable = lambda: False  # otherwise each read ends in a seek, which fails on a FLAC of unknown length
        seconds = sound.frames / sound.samplerate if sound.frames != UNKNOWN_FRAMES else 0
        _check_length(seconds)
        try:
            audio = _resample(blocks(), sound.samplerate)
        except soundfile.SoundFileError as error:
            raise UserError(DAMAGED) from error
        if len(audio) + 1 < seconds * SAMPLE_RATE or _logs_truncation(sound.extra_info):
            raise UserError(DAMAGED)
        return audio


def _logs_truncation(log: str) -> bool:
    """libsndfile reads a truncated WAV, AIFF or Ogg file without an error, and reports the problem only in its log."""
    if sizes := re.search(r"(?:data|SSND|Riff size) : (\d+) \(should be (\d+)\)", log):
        promised, found = map(int, sizes.groups())
        return found < promised < ENDLESS
    return "Junk after the last page" in log  # part of an Ogg page


def _read_av(file: BinaryIO) -> Tensor:
    """libsndfile cannot read MP4. It also stops early, with no error, in an MP3 whose length it has to guess."""
    import av

    try:
        with av.open(file, "r", metadata_errors="ignore") as container:
            if not container.streams.audio:
                raise UserError("the file has no sound track")
            stream = container.streams.audio[0]
            is_mp3 = container.format.name == "mp3"
            guessed = is_mp3 and not stream.start_time  # only a Xing header gives an MP3 a start and a true length
            seconds = 0 if guessed else float((stream.duration or 0) * (stream.time_base or 0))
            _check_length(seconds)
            to_float = av.AudioResampler("flt", rate=stream.rate)
            sizes = []

            def blocks() -> Iterator[np.ndarray]:
                for packet in container.demux(stream):
                    with suppress(av.InvalidDataError) if is_mp3 else nullcontext():  # tags and padding among frames
                        for decoded in packet.decode():
                            sizes.append(packet.size)
                            yield from (f.to_ndarray().reshape(f.samples, -1) for f in to_float.resample(decoded))

            audio = _resample(blocks(), stream.rate)
    except (av.FFmpegError, ValueError) as error:
        raise UserError(DAMAGED) from error
    too_short = len(audio) / SAMPLE_RATE < 0.99 * seconds - 0.25  # encoders pad, and a phone may drop a few frames
    if too_short or (guessed and _ends_mid_frame(sizes)):
        raise UserError(DAMAGED)
    return audio


def _ends_mid_frame(sizes: list[int]) -> bool:
    """At a constant bit rate, the frames of an MP3 differ in size by at most one byte."""
    whole = sizes[:-1]
    return not whole or (max(whole) - min(whole) <= 1 and sizes[-1] < min(whole) - 1)


def _resample(blocks: Iterable[np.ndarray], rate: int) -> Tensor:
    """Blocks of float32 [frames, channels] at `rate` -> [samples] at 16 kHz"""
    import soxr

    resampler = soxr.ResampleStream(rate, SAMPLE_RATE, num_channels=1)
    samples = bytearray()  # grows in place; joining a list of blocks would hold the result twice
    frames = 0
    for block in blocks:
        frames += len(block)
        _check_length(frames / rate)
        if not np.isfinite(block).all():
            raise UserError("some samples are NaN or infinite")
        samples += resampler.resample_chunk(block.mean(axis=1)).tobytes()
    samples += resampler.resample_chunk(np.zeros(0, np.float32), last=True).tobytes()
    return torch.from_numpy(np.frombuffer(samples, np.float32))


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise UserError(f"the audio is longer than the limit of {MAX_SECONDS / 3600:g} hours; split it into parts")
