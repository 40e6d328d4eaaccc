"""Llama's feed-forward layer with weights in four bits: two launches for one token, one for each matrix."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project


@launcher
def int4_mlp(
    x: Tensor, gain: Tensor, eps: float, gate_up: Tensor, gate_up_scales: Tensor, down: Tensor, down_scales: Tensor
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    swiglu, norm = Epilogue(activation="swiglu"), Norm(gain, shift=None, eps=eps)
    hidden = project(x, gate_up, swiglu, norm, weight_scales=gate_up_scales)
    return project(hidden, down, Epilogue(residual=x), weight_scales=down_scales)
