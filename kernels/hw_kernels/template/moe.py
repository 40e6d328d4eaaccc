"""Assemble the mixture-of-experts layer from the ops that are passed in as arguments.

    x + Σ over a token's experts of weight · down(swiglu(gate_up(norm(x))))

The router also reads the normalised x. Sorting the slots by expert turns many small matmuls into two grouped matmuls.

Check your work with `hw check moe`. If you are stuck, add --hint or --debug.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from scratch_reference.fusions import Part
from scratch_reference.moe import Routing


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
    """x [tokens, width], gain [width], router [routed, width], router_bias [routed],
    gate_up [experts, 2 × hidden, width], down [experts, width, hidden] -> [tokens, width]
    """
    # TODO: call each op once. The router's logits must be fp32. `router_bias` is used to choose experts, and is not a
    # bias of the router's matmul. The stack of experts includes the shared experts. One of the ops can add the residual
    # for you.
    raise NotImplementedError("TODO: put your code in place of this line")
