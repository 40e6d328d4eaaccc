"""One batched product. It multiplies the unused rows too, because cuBLAS cannot skip them."""

from torch import Tensor


def masked_grouped_linear(x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
    return x @ weight.mT
