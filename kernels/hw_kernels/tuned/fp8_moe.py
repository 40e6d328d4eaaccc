"""The MoE layer with experts in fp8. A decode step uses the kernels of `moe`. A prompt is cast, and uses the parts."""

from collections.abc import Callable

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.experts import mix
from scratch_reference import fp8_layers
from scratch_reference.fp8_layers import Cast
from scratch_reference.fusions import Part
from scratch_reference.moe import Routing


@launcher
def fp8_moe(
    x: Tensor,
    gain: Tensor,
    eps: float,
    router: Tensor,
    router_bias: Tensor | None,
    routing: Routing,
    gate_up: Tensor,
    gate_up_scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    cast: bool,
    *,
    rms_norm: Part,
    linear: Part,
    route: Callable[..., tuple[Tensor, Tensor]],
    moe_map: Callable[..., tuple[Tensor, Tensor, Tensor]],
    moe_expand: Part,
    cast_per_token: Cast,
    swiglu: Part,
    swiglu_cast: Cast,
    fp8_grouped_linear: Part,
    moe_reduce: Part,
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    if not cast:
        return mix(x, gain, eps, router, router_bias, routing, route, gate_up, down, gate_up_scales, down_scales)
    return fp8_layers.fp8_moe(
        x, gain, eps, router, router_bias, routing, gate_up, gate_up_scales, down, down_scales, cast,
        rms_norm=rms_norm, linear=linear, route=route, moe_map=moe_map, moe_expand=moe_expand,
        cast_per_token=cast_per_token, swiglu=swiglu, swiglu_cast=swiglu_cast, fp8_grouped_linear=fp8_grouped_linear,
        moe_reduce=moe_reduce,
    )  # fmt: skip
