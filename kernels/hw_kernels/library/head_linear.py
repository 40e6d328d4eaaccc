"""One batched product, in which the heads are the batch."""

from torch import Tensor


def head_linear(x: Tensor, weight: Tensor) -> Tensor:
    return (x.transpose(0, 1) @ weight.mT).transpose(0, 1).contiguous()
