"""PyTorch's softmax gives NaN for a row that is all −inf, so a second pass sets such a row to zeros."""

from torch import Tensor


def softmax(x: Tensor) -> Tensor:
    return x.softmax(dim=-1).masked_fill_(x.amax(dim=-1, keepdim=True).isneginf(), 0)
