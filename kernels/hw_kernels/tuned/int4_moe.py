"""The MoE layer with experts in four bits: the kernels of `moe`, with scales."""

from collections.abc import Callable

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.experts import mix
from scratch_reference.moe import Routing


@launcher
def int4_moe(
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
    *,
    route: Callable[..., tuple[Tensor, Tensor]],
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    return mix(x, gain, eps, router, router_bias, routing, route, gate_up, down, gate_up_scales, down_scales)
