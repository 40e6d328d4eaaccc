"""The encoder's input. The encoder always gets whole windows, so its launches never change, and fit one CUDA graph."""

from collections.abc import Callable, Sequence
from typing import Generic, TypeVar

import torch
from torch import Tensor

from hw_llm_decode.graphs import Replay
from hw_llm_decode.loading import Model

T = TypeVar("T")


class Windows(Generic[T]):
    def __init__(self, model: Model, samples: int) -> None:
        self.audio = torch.empty(0, samples, device=model.weights.device)
        self.replay: Replay[T] = Replay(model)

    def hear(self, pieces: Sequence[Tensor], encode: Callable[[Tensor], T]) -> T:
        """Pad each piece with silence, and pass the batch [pieces, samples] to `encode`.

        Pass the same `encode` in every call, because a CUDA graph replays the function that it recorded.
        """
        if len(pieces) != len(self.audio):
            self.audio = self.audio.new_empty(len(pieces), self.audio.shape[1])
            self.replay.forget()
        self.audio.zero_()
        for window, piece in zip(self.audio, pieces, strict=True):
            window[: len(piece)].copy_(piece, non_blocking=True)
        return self.replay(lambda: encode(self.audio))
