"""Cut a long recording into pieces that a model can take whole.

Each piece is transcribed separately, so a cut through a word loses that word. A model that is given no speech invents
some text, so pieces without speech are left out.
"""

from collections.abc import Iterator
from itertools import groupby

import torch
from torch import Tensor

FRAME = 640  # samples: 40 ms
VOICE = slice(8, 128)  # the bins of a frame's spectrum from 200 to 3200 Hz: above hum, below hiss
PAUSE = 25  # frames: one second, so that we cut between sentences and not at the short silence before a "p" or a "t"
SYLLABLE = 3  # frames: longer than a click
STRETCH = 2 * PAUSE * FRAME  # samples: two seconds
LONG_SILENCE = 3  # stretches

# These are signal powers. A full-scale square wave has a power of 1.
INAUDIBLE = 1e-9  # -90 dB: the lowest bit of a 16-bit sample
LOUD = 1e-3  # -30 dB: louder than a room's background noise


def cut_at_pauses(audio: Tensor, longest: int) -> list[Tensor]:
    """audio [samples] -> views of at most `longest` samples, in order, each with something to hear"""
    pieces = []
    if len(audio) > longest:
        # Without timestamps, a model may skip whole sentences in audio of the longest length that it takes.
        least, most = longest // 10, longest // 3
        while len(audio) > most:
            cut = least + _quietest(audio[least : min(most, len(audio) - least)])
            pieces.append(audio[:cut])
            audio = audio[cut:]
    return [piece for piece in (*pieces, audio) if is_audible(piece)]


def between_silences(audio: Tensor) -> Iterator[Tensor]:
    """The parts of the audio that are left when each silence of six seconds or more is taken out."""
    start = end = 0
    for audible, stretches in groupby(audio.split(STRETCH), is_audible):
        lengths = [len(stretch) for stretch in stretches]
        end += sum(lengths)
        if not audible and len(lengths) >= LONG_SILENCE:
            yield audio[start : end - sum(lengths) + SYLLABLE * FRAME]  # a word may reach a little into the silence
            start = end - SYLLABLE * FRAME
    yield audio[start:]


def _quietest(audio: Tensor) -> int:
    """The index of the sample in the middle of the quietest and longest pause."""
    if len(audio) < PAUSE * FRAME:
        return len(audio) // 2
    amplitude = _voice_power(audio).sqrt()
    loudness = amplitude.unfold(0, PAUSE, 1) @ torch.hann_window(PAUSE, periodic=False, device=audio.device)
    return int(loudness.argmin()) * FRAME + PAUSE * FRAME // 2


def is_audible(audio: Tensor) -> bool:
    """Noise is steady, while speech, however quiet, rises well above its own background."""
    if len(audio) < SYLLABLE * FRAME:
        return False
    loud, powers = 0, []
    for stretch in audio[: len(audio) // FRAME * FRAME].split(STRETCH):
        powers.append(_voice_power(stretch))
        loud += int((powers[-1] > LOUD).sum())
        if loud >= SYLLABLE:  # most speech is detected in its first seconds; stop early, because a GPU is waiting
            return True
    power = torch.cat(powers)
    threshold = (4 * power.quantile(0.25)).clamp(INAUDIBLE, LOUD)
    return int((power > threshold).sum()) >= SYLLABLE


def is_steady(audio: Tensor) -> bool:
    """Whether the sound, however loud, has no syllables that rise above its background."""
    power = _voice_power(audio)
    return int((power > 4 * power.quantile(0.25)).sum()) < SYLLABLE


def _voice_power(audio: Tensor) -> Tensor:
    """audio [samples] -> [frames], the mean square of the signal in the frequency band of the voice"""
    frames = audio.unfold(0, FRAME, FRAME)
    window = torch.hann_window(FRAME, device=audio.device)
    spectrum = torch.fft.rfft(frames * window, norm="forward")
    return 2 * spectrum[:, VOICE].abs().square().sum(dim=1) / window.square().mean()
