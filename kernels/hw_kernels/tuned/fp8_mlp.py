"""Llama's feed-forward layer with weights in fp8: two launches for one token, one for each matrix."""

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.projection import project
from scratch_reference.fp8_layers import Cast
from scratch_reference.fusions import Part


@launcher
def fp8_mlp(
    x: Tensor,
    gain: Tensor,
    eps: float,
    gate_up: Tensor,
    gate_up_scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    cast: bool,
    *,
    fp8_norm_linear: Part,
    swiglu_cast: Cast,
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    if cast:
        hidden, scales = swiglu_cast(fp8_norm_linear(x, gain, eps, gate_up, gate_up_scales, cast))
    else:
        swiglu, norm = Epilogue(activation="swiglu"), Norm(gain, shift=None, eps=eps)
        hidden, scales = project(x, gate_up, swiglu, norm, weight_scales=gate_up_scales), None
    return project(hidden, down, Epilogue(residual=x), out_dtype=x.dtype, x_scales=scales, weight_scales=down_scales)
