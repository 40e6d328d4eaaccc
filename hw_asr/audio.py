"""Read an audio file, and convert it to the models' input format: one channel at 16 kHz."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UserError, warn

SAMPLE_RATE = 16_000
MAX_SECONDS = 4 * 60 * 60
# With no protocol allowed, a playlist cannot make FFmpeg open a file or a URL. A WAV is read to the end of its file.
FFMPEG_OPTIONS = {"protocol_whitelist": "none", "ignore_length": "1"}

Block = tuple[int, np.ndarray]  # a sample rate, and about a quarter of a second as float32 [frames, channels]


def load_audio(path: str | Path) -> Tensor:
    """Any recording or video that FFmpeg can decode -> float32 [samples]"""
    try:
        with Path(path).open("rb") as file:
            return read_audio(file, str(path))
    except OSError as error:
        raise UserError(f"{path}: {error.strerror or error}") from error


def read_audio(file: BinaryIO, name: str) -> Tensor:
    """soundfile reads a WAV, AIFF or FLAC file whose header gives its length. PyAV reads whatever soundfile cannot."""
    import soundfile

    try:
        if not (signature := file.read(4)):
            raise UserError("the file is empty")
        file.seek(0)
        if signature in (b"RIFF", b"RF64", b"FORM", b"fLaC"):  # soundfile would open an mp3 too, but may stop early
            with suppress(soundfile.SoundFileError, TypeError), soundfile.SoundFile(file) as sound:  # TypeError: a.raw
                if 0 < sound.frames < sys.maxsize:
                    _check_length(sound.frames / sound.samplerate)
                    return _convert(_soundfile_blocks(sound))
        return _read_with_av(file, name)
    except UserError as error:
        raise UserError(f"{name}: {error}") from error


def _soundfile_blocks(sound: Any) -> Iterator[Block]:
    while len(block := sound.read(sound.samplerate // 4 + 1, dtype="float32", always_2d=True)):
        yield sound.samplerate, block


def _read_with_av(file: BinaryIO, name: str) -> Tensor:
    import av

    def blocks(frames: Iterable[av.AudioFrame]) -> Iterator[Block]:
        for (rate, *_), run in groupby(frames, lambda frame: (frame.rate, frame.layout.name, frame.format.name)):
            to_float = av.AudioResampler("flt", frame_size=rate // 4 + 1)
            for frame in chain.from_iterable(map(to_float.resample, chain(run, [None]))):  # None flushes the rest
                yield rate, frame.to_ndarray().reshape(frame.samples, -1)

    av.logging.set_level(av.logging.ERROR)
    av.logging.set_skip_repeated(False)  # otherwise a second file with the same damage would get no warning
    with av.logging.Capture() as errors:
        audio = _convert(blocks(_decode(file, errors)))
    if errors and not len(audio):
        raise UserError("not audio in a known format, or too damaged to read")
    if errors:
        warn(f"{name}: the file may be truncated or damaged, so some sound may be missing")
    return audio


def _decode(file: BinaryIO, errors: list[Any]) -> Iterator[Any]:
    """The frames of the sound track. An Ogg file may be a chain of recordings, and each needs a decoder of its own."""
    import av

    position, kind = 0, None
    while True:
        file.seek(0)
        options = FFMPEG_OPTIONS | {"skip_initial_bytes": str(position)}
        try:
            with av.open(file, "r", container_options=options, metadata_errors="ignore") as container:
                errors.clear()  # FFmpeg logs errors even when it opens a good file
                stream, kind = container.streams.best("audio"), container.format.name
                if stream is None:
                    raise UserError("not audio: the file has no sound track")
                is_guess = kind in ("aac", "avi") or (kind == "mp3" and not stream.start_time)  # from the bit rate
                _check_length(0 if is_guess else (container.duration or 0) / av.time_base)
                for packet in container.demux(stream):
                    if kind == "ogg" and packet.has_sidedata("new_extradata"):  # the next recording has begun
                        break
                    position = packet.pos or position
                    with suppress(av.FFmpegError):  # a damaged packet is skipped, and FFmpeg logs why
                        yield from packet.decode()
        except (av.FFmpegError, ValueError) as error:
            errors.append(error)
        file.seek(position + 1)
        if kind != "ogg" or (gap := file.read(2**17).find(b"OggS\0\2")) < 0:  # these bytes begin the next recording
            return
        position += 1 + gap


def _convert(blocks: Iterable[Block]) -> Tensor:
    import soxr

    samples = bytearray()  # grows in place; joining a list of blocks would hold the result twice
    for rate, run in groupby(blocks, lambda block: block[0]):
        resampler = soxr.ResampleStream(rate, SAMPLE_RATE, num_channels=1)
        for _, block in run:
            samples += resampler.resample_chunk(_mix(block)).tobytes()
            _check_length(len(samples) / np.float32().nbytes / SAMPLE_RATE)
        samples += resampler.resample_chunk(np.zeros(0, np.float32), last=True).tobytes()
    return torch.from_numpy(np.frombuffer(samples, np.float32))


def _mix(block: np.ndarray) -> np.ndarray:
    """The mean of the channels. A channel in opposite phase would cancel the others, so its sign is changed first."""
    if not np.isfinite(block).all():
        raise UserError("some samples are NaN or infinite")
    total, *others = block.T
    for channel in others:
        a, b = total - total.mean(), channel - channel.mean()
        is_opposite = a @ b < -0.9 * np.linalg.norm(a) * np.linalg.norm(b)  # their correlation is below -0.9
        total = total - channel if is_opposite else total + channel
    return total / block.shape[1]


def _check_length(seconds: float) -> None:
    if seconds > MAX_SECONDS:
        raise UserError(f"the audio is longer than the limit of {MAX_SECONDS / 3600:g} hours; split it into parts")
