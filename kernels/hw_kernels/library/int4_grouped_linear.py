"""PyTorch has no grouped product for this format, so the chosen experts are converted to the type of x."""

from torch import Tensor

from hw_kernels.library.common import gathered_product
from scratch_reference.int4 import _numbers


def int4_grouped_linear(x: Tensor, words: Tensor, scales: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    def matrices_of(experts: Tensor) -> Tensor:
        return _numbers(words[experts], scales[experts], x.shape[1]).to(x.dtype)

    return gathered_product(x, matrices_of, starts, counts)
