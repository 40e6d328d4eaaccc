"""A projection with GELU in the epilogue."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.projection import project


@launcher
def linear_gelu(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    """x [..., K], weight [N, K], bias [N] -> [..., N]"""
    return project(x, weight, Epilogue(bias, "gelu"))
