"""The decoder's layers again, for weights in fp8. Each weight comes with its scales.

With `cast`, the activations are cast to fp8 too, so that the tensor cores multiply in fp8, at twice the rate. Prompts
use `cast`. A decode step is limited by reading the weights and not by arithmetic, so its activations are not cast.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from scratch_reference.fusions import NO_BIAS, NO_RESIDUAL, Part
from scratch_reference.moe import Routing
from scratch_reference.precision import widen

Cast = Callable[..., tuple[Tensor, Tensor]]


def swiglu_cast(
    x: Tensor,
    group: int = 128,
    limit: float | None = None,
    weights: Tensor | None = None,
    experts: Tensor | None = None,
    *,
    swiglu: Part,
    cast_per_token: Cast,
) -> tuple[Tensor, Tensor]:
    """SwiGLU in fp32, and a cast with no rounding in between.

    x [T, 2 × H], fp32 weights [T], experts [T] -> fp8 values [T, H], fp32 scales [T, ⌈H / group⌉]

    Before SwiGLU, the gate is clamped to at most `limit`, and up is clamped to ± `limit`. After SwiGLU, each row is
    multiplied by its routing weight. A row whose expert is −1 becomes zeros, whatever values it held.
    """
    x = widen(x)
    if limit is not None:
        gate, up = x.chunk(2, dim=1)
        x = torch.cat([gate.clamp(max=limit), up.clamp(-limit, limit)], dim=1)
    y = swiglu(x)
    if weights is not None:
        y = y * weights[:, None]
    if experts is not None:
        y = y.where(experts[:, None] >= 0, 0)
    return cast_per_token(y, group)


def fp8_project(
    x: Tensor,
    weight: Tensor,
    scales: Tensor,
    cast: bool,
    residual: Tensor | None = None,
    scale: float = 1.0,
    *,
    cast_per_token: Cast,
    fp8_linear: Part,
) -> Tensor:
    """x [..., K], weight [N, K], residual [..., N] -> [..., N]"""
    rows, residual = x.flatten(0, -2), None if residual is None else residual.flatten(0, -2)
    operand = cast_per_token(rows) if cast else (rows, None)
    return fp8_linear(*operand, weight, scales, x.dtype, residual, scale).unflatten(0, x.shape[:-1])


def fp8_norm_linear(
    x: Tensor,
    gain: Tensor,
    eps: float,
    weight: Tensor,
    scales: Tensor,
    cast: bool,
    *,
    rms_norm: Part,
    fp8_project: Part,
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    return fp8_project(rms_norm(x, gain, eps), weight, scales, cast)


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
    swiglu: Part,
    swiglu_cast: Cast,
    fp8_linear: Part,
) -> Tensor:
    """x [tokens, width], gain [width], gate_up [2 × hidden, width], down [width, hidden] -> [tokens, width]"""
    both = fp8_norm_linear(x, gain, eps, gate_up, gate_up_scales, cast)
    hidden = swiglu_cast(both) if cast else (swiglu(both), None)
    return fp8_linear(*hidden, down, down_scales, x.dtype, x)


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
    """`moe`, with its experts in fp8. The router is not in fp8, because rounded scores would choose other experts."""
    normed = rms_norm(x, gain, eps)
    logits = linear(normed, router, NO_BIAS, NO_RESIDUAL, 1.0, torch.float32)
    weights, experts = route(logits, router_bias, routing)
    positions, starts, counts = moe_map(experts, len(gate_up))
    rows = moe_expand(normed, positions)
    operand = cast_per_token(rows) if cast else (rows, None)
    both = fp8_grouped_linear(*operand, gate_up, gate_up_scales, starts, counts, x.dtype)
    hidden = swiglu_cast(both) if cast else (swiglu(both), None)
    return moe_reduce(fp8_grouped_linear(*hidden, down, down_scales, starts, counts, x.dtype), positions, weights, x)
