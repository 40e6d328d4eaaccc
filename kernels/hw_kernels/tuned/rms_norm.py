"""RMSNorm that starts while the kernel ahead of it ends."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.norm import Norm, normalized


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    return normalized(x, Norm(weight, None, eps))
