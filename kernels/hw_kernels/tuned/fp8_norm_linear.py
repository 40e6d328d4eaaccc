"""RMSNorm and a projection with an fp8 weight: one launch for one token."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project
from scratch_reference.fusions import Part


@launcher
def fp8_norm_linear(
    x: Tensor,
    gain: Tensor,
    eps: float,
    weight: Tensor,
    scales: Tensor,
    cast: bool,
    *,
    rms_norm: Part,
    fp8_project: Part,
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    if cast:
        return fp8_project(rms_norm(x, gain, eps), weight, scales, cast)
    return project(x, weight, Epilogue(), Norm(gain, shift=None, eps=eps), weight_scales=scales)
