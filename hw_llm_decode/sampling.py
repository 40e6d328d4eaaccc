"""Choosing the next token from the logits."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UsageError
from hw_kernels.plan import Ops

Choose = Callable[[Tensor, Tensor], Tensor]  # logits [batch, vocabulary], positions [batch, 1] -> tokens [batch]


@dataclass(frozen=True)
class Sampling:
    """A temperature of 0 is greedy: it always chooses the most likely token.

    Above 0, a token is drawn from the most likely tokens whose probabilities add up to `top_p`.
    """

    temperature: float = 0.0
    top_p: float = 1.0
    seed: int = 0

    def __post_init__(self) -> None:
        if not (self.temperature >= 0 and 0 < self.top_p <= 1 and self.seed >= 0):
            raise UsageError("the temperature and the seed must be at least 0, and top-p above 0 and at most 1")
        if self.top_p < 1 and self.temperature == 0:
            raise UsageError("top-p needs a temperature above 0; at 0 the likeliest token is always chosen")

    def chooser(self, ops: Ops, context: int, device: torch.device) -> Choose:
        """`ops` is the table of the scope `decoder.head`."""
        if self.temperature == 0:
            return lambda logits, positions: ops.argmax(logits)
        # Draw one random number for each position in advance. An answer then depends only on its prompt and the seed,
        # and not on the rest of the batch. A CUDA graph also needs no random number generator.
        draws = torch.from_numpy(np.random.default_rng(self.seed).random(context + 1, np.float32)).to(device)
        return lambda logits, positions: ops.sample_top_p(logits, draws[positions[:, 0]], self.temperature, self.top_p)


GREEDY = Sampling()
