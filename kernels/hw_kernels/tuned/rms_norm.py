"""RMSNorm that can start before the previous kernel ends."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.norm import Norm, normalized


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    return normalized(x, Norm(weight, shift=None, eps=eps))
