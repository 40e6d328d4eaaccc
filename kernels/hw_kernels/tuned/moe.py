"""The MoE layer. Its kernels are in `common/experts.py`, because the layer in fp8 uses them too."""

from collections.abc import Callable

from torch import Tensor

from hw_kernels.launch import launcher
from hw_kernels.tuned.common.experts import mix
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
    route: Callable[..., tuple[Tensor, Tensor]],
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    return mix(x, gain, eps, router, router_bias, routing, route, gate_up, down)
