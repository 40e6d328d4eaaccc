"""The log-mel spectrogram, which is the input of both speech models. It is plain PyTorch, and is not an exercise."""

import math

import torch
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE

FFT = 400  # 25 ms
HOP = 160  # 10 ms
MEL_SETTINGS = {"sampling_rate": (SAMPLE_RATE,), "n_fft": (FFT,), "hop_length": (HOP,), "dither": (0,)}


class LogMel:
    def __init__(self, mels: int, device: torch.device) -> None:
        self.window = torch.hann_window(FFT).to(device)
        self.filters = slaney_filters(mels).to(device)

    def __call__(self, audio: Tensor) -> Tensor:
        """audio [batch, samples] -> fp32 [batch, samples / HOP, mels], about −1 to 1"""
        spectrum = torch.stft(audio, FFT, HOP, window=self.window, return_complex=True)[..., :-1]
        loudness = (spectrum.abs().square().transpose(1, 2) @ self.filters).clamp(min=1e-10).log10()
        loudness = loudness.maximum(loudness.amax(dim=(1, 2), keepdim=True) - 8)  # keep the top 80 dB
        return (loudness + 4) / 4


def slaney_filters(mels: int) -> Tensor:
    """Triangles of equal area, [FFT / 2 + 1, mels]. The mel scale is linear up to 1 kHz, then logarithmic."""
    step = math.log(6.4) / 27
    mel = torch.linspace(0, 15 + math.log(SAMPLE_RATE / 2 / 1000) / step, mels + 2, dtype=torch.float64)
    hertz = torch.where(mel < 15, mel * 1000 / 15, 1000 * torch.exp((mel - 15) * step))
    left, peak, right = hertz[:-2], hertz[1:-1], hertz[2:]
    bins = torch.linspace(0, SAMPLE_RATE / 2, FFT // 2 + 1, dtype=torch.float64)[:, None]
    triangles = torch.minimum((bins - left) / (peak - left), (right - bins) / (right - peak)).clamp(min=0)
    return (triangles * 2 / (right - left)).float()
