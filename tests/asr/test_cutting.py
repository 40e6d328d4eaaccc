from itertools import accumulate
from pathlib import Path

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_asr.cutting import cut_at_pauses

WINDOW = 30 * SAMPLE_RATE


def noise(seconds: float, level: float) -> Tensor:
    return level * torch.randn(round(seconds * SAMPLE_RATE), generator=torch.Generator().manual_seed(0))


def babble(seconds: float) -> Tensor:
    """Noise that swells four times a second, as syllables do."""
    sound = noise(seconds, 0.1)
    return sound * (0.1 + torch.sin(4 * torch.pi * torch.arange(len(sound)) / SAMPLE_RATE).square())


@pytest.mark.parametrize("seconds", [0.5, 12, 30])
def test_audio_that_fits_is_left_whole(seconds: float) -> None:
    audio = babble(seconds)
    (piece,) = cut_at_pauses(audio, WINDOW)
    assert torch.equal(piece, audio)


@settings(derandomize=True, deadline=None, max_examples=25)
@given(longest=st.sampled_from([2 * SAMPLE_RATE, 123_457, WINDOW]), windows=st.floats(1, 3))
def test_pieces_are_consecutive_views_neither_long_nor_tiny(longest: int, windows: float) -> None:
    audio = babble((windows * longest + 1) / SAMPLE_RATE)
    pieces = cut_at_pauses(audio, longest)
    edges = [0, *accumulate(map(len, pieces))]
    assert [*(piece.storage_offset() for piece in pieces), len(audio)] == edges
    assert all(longest // 10 <= len(piece) <= longest for piece in pieces)


@pytest.mark.parametrize("longest", [WINDOW, 10 * WINDOW])
def test_cuts_fall_in_pauses(longest: int) -> None:
    sentence = torch.cat([babble(2.2), noise(0.4, 1e-3)])
    pieces = cut_at_pauses(sentence.repeat(120), longest)
    assert len(pieces) > 1
    assert all(piece.storage_offset() % len(sentence) > 2.2 * SAMPLE_RATE for piece in pieces[1:])


@pytest.mark.parametrize(
    "audio",
    [
        pytest.param(torch.zeros(0), id="no samples"),
        pytest.param(babble(1)[:100], id="100 samples"),
        pytest.param(noise(5, 0), id="zeros"),
        pytest.param(noise(5, 2**-15), id="dither"),
        pytest.param(noise(5, 2**-7), id="8-bit dither"),
        pytest.param(noise(5, 0) + 0.2, id="offset"),
        pytest.param(noise(5, 0).index_fill(0, torch.tensor(9_000), 1), id="click"),
        pytest.param(noise(75, 3e-3), id="room"),
    ],
)
def test_nothing_to_hear_gives_no_pieces(audio: Tensor) -> None:
    assert cut_at_pauses(audio, WINDOW) == []


def test_loud_sound_is_kept_however_steady() -> None:
    assert len(cut_at_pauses(noise(5, 0.1), WINDOW)) == 1


@pytest.mark.parametrize("level", [0, 1e-3])
def test_a_long_silence_is_left_out(level: float) -> None:
    speech, silence = babble(5), noise(60, level)
    assert len(cut_at_pauses(torch.cat([speech, silence]), WINDOW)) == 1
    assert len(cut_at_pauses(torch.cat([speech, silence, speech]), WINDOW)) <= 3


@pytest.mark.parametrize(("gain", "hiss"), [(1, 0), (0.003, 0), (0.03, 1)])
def test_quiet_or_noisy_speech_is_kept(shared: Path, gain: float, hiss: float) -> None:
    for path in (shared / "speech").rglob("*.flac"):
        speech = load_audio(path)
        audio = gain * (speech + noise(len(speech) / SAMPLE_RATE, hiss * float(speech.std())))
        assert len(cut_at_pauses(audio, WINDOW)) == 1, path
