"""A projection with SwiGLU in the epilogue."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.projection import project


@launcher
def linear_swiglu(x: Tensor, weight: Tensor) -> Tensor:
    """x [..., K], weight [2 × N, K] -> [..., N]"""
    return project(x, weight, Epilogue(activation="swiglu"))
