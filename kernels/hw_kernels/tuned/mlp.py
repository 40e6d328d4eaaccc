"""Llama's feed-forward layer: two launches for one token, one for each matrix."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project


@launcher
def mlp(x: Tensor, gain: Tensor, eps: float, gate_up: Tensor, down: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    hidden = project(x, gate_up, Epilogue(activation="swiglu"), Norm(gain, shift=None, eps=eps))
    return project(hidden, down, Epilogue(residual=x))
