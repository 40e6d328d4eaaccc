"""The MoE layer. One token takes four launches. More tokens use the parts, which read each expert only once."""

from collections.abc import Callable

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.experts import mix_one_token
from scratch_reference import layers
from scratch_reference.fusions import Part
from scratch_reference.moe import Routing


@launcher
def moe(
    x: Tensor,
    gain: Tensor,
    eps: float,
    router: Tensor,
    router_bias: Tensor | None,
    routing: Routing,
    gate_up: Tensor,
    down: Tensor,
    *,
    rms_norm: Part,
    linear: Part,
    route: Callable[..., tuple[Tensor, Tensor]],
    moe_map: Callable[..., tuple[Tensor, Tensor, Tensor]],
    moe_expand: Part,
    grouped_linear_swiglu: Part,
    grouped_linear: Part,
    moe_reduce: Part,
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    if len(x) == 1:
        return mix_one_token(x, gain, eps, router, router_bias, routing, route, gate_up, down)
    return layers.moe(
        x, gain, eps, router, router_bias, routing, gate_up, down,
        rms_norm=rms_norm, linear=linear, route=route, moe_map=moe_map, moe_expand=moe_expand,
        grouped_linear_swiglu=grouped_linear_swiglu, grouped_linear=grouped_linear, moe_reduce=moe_reduce,
    )  # fmt: skip
