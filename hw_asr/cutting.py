"""Cut a long recording into pieces that a model can take whole.

Each piece is transcribed on its own, so a cut through a word loses it. And a model that is
given no speech invents some, so pieces with nothing to hear are left out.
"""

import torch
from torch import Tensor

FRAME = 640  # samples: 40 ms
VOICE = slice(8, 128)  # the bins of a frame's spectrum from 200 to 3200 Hz: above hum, below hiss
PAUSE = 25  # frames: over a whole second, the gap between sentences beats the hush before a "p" or a "t"
SYLLABLE = 3  # frames: longer than a click

# Powers, where a full-scale square wave has 1.
INAUDIBLE = 1e-9  # -90 dB: the last bit of 16
LOUD = 1e-3  # -30 dB: more than a room makes by itself


def cut_at_pauses(audio: Tensor, longest: int) -> list[Tensor]:
    """audio [samples] -> views of at most `longest` samples, in order, each with something to hear"""
    pieces = []
    if len(audio) > longest:
        # Whisper skips whole sentences in a full window, above all where the speaker changes.
        # Pieces of 3 to 10 of its 30 seconds lose about half as many words.
        least, most = longest // 10, longest // 3
        while len(audio) > most:
            cut = least + _quietest(audio[least : min(most, len(audio) - least)])
            pieces.append(audio[:cut])
            audio = audio[cut:]
    return [piece for piece in (*pieces, audio) if _audible(piece)]


def _quietest(audio: Tensor) -> int:
    """The sample in the middle of the deepest and widest pause."""
    if len(audio) < PAUSE * FRAME:
        return len(audio) // 2
    amplitude = _voice_power(audio).sqrt()
    loudness = amplitude.unfold(0, PAUSE, 1) @ torch.hann_window(PAUSE, periodic=False, device=audio.device)
    return int(loudness.argmin()) * FRAME + PAUSE * FRAME // 2


def _audible(audio: Tensor) -> bool:
    """Noise is steady, while speech, however quiet, rises well above its own background."""
    if len(audio) < SYLLABLE * FRAME:
        return False
    loud, powers = 0, []
    for stretch in audio[: len(audio) // FRAME * FRAME].split(2 * PAUSE * FRAME):
        powers.append(_voice_power(stretch))
        loud += int((powers[-1] > LOUD).sum())
        if loud >= SYLLABLE:  # most speech is settled in its first seconds, and a GPU is waiting for the answer
            return True
    power = torch.cat(powers)
    threshold = (4 * power.quantile(0.25)).clamp(INAUDIBLE, LOUD)
    return int((power > threshold).sum()) >= SYLLABLE


def _voice_power(audio: Tensor) -> Tensor:
    """audio [samples] -> [frames], the mean square of what lies in the band of the voice"""
    frames = audio.unfold(0, FRAME, FRAME)
    window = torch.hann_window(FRAME, device=audio.device)
    spectrum = torch.fft.rfft(frames * window, norm="forward")
    return 2 * spectrum[:, VOICE].abs().square().sum(dim=1) / window.square().mean()
