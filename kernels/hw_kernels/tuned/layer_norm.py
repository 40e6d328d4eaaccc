"""LayerNorm that can start before the previous kernel ends."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.norm import Norm, normalized


@launcher
def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    """x [..., width], weight and bias [width] -> [..., width]"""
    return normalized(x, Norm(weight, bias, eps))
