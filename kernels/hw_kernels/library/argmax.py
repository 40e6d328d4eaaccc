"""PyTorch's argmax gives a tie to the lower index, as the reference asks."""

from torch import Tensor


def argmax(x: Tensor) -> Tensor:
    return x.argmax(dim=-1)
