"""Assemble the mixture-of-experts layer from the ops that are handed in.

    x + Σ over a token's experts of weight · down(swiglu(gate_up(norm(x))))

The router reads the normalised x too. Sorting the slots by expert turns many small products into two grouped ones.

Check it with `hw check moe`; --hint and --debug help.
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
    # TODO: call each part once. The router's logits must be fp32, and its bias is not a bias of that product. The stack
    # of experts holds the shared ones too. A part can add the residual for you.
    raise NotImplementedError("TODO: put your code in place of this line")
