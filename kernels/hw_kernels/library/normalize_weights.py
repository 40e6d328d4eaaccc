"""A sum and a division."""

from torch import Tensor


def normalize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    denominator = weights.sum(dim=1) + 1e-20
    return denominator, weights / denominator[:, None]
