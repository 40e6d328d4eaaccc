"""Whisper's feed-forward layer: two launches for one token, one for each matrix."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project


@launcher
def gelu_mlp(
    x: Tensor, gain: Tensor, shift: Tensor, eps: float, up: Tensor, up_bias: Tensor, down: Tensor, down_bias: Tensor
) -> Tensor:
    """x [..., width] -> [..., width]"""
    hidden = project(x, up, Epilogue(up_bias, "gelu"), Norm(gain, shift, eps))
    return project(hidden, down, Epilogue(down_bias, residual=x))
