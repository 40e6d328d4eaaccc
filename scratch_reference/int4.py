"""Weights in four bits. A weight is an integer from −8 to 7, times the scale of its group of 32 neighbours along K.

A matrix [N, K] is then a pair: int32 words [N, ⌈K / 8⌉], and scales [N, ⌈K / 32⌉] in the type of the activations. Word
k // 8 holds integer k, plus 8, in the four bits from bit 4 · (k % 8) upwards. The unused bits of a row's last word may
hold any value.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from scratch_reference.dense import linear
from scratch_reference.fusions import NO_BIAS, NO_RESIDUAL, Part
from scratch_reference.moe import Routing
from scratch_reference.precision import widen

GROUP, PER_WORD = 32, 8


def _numbers(words: Tensor, scales: Tensor, K: int) -> Tensor:
    """The matrix [..., N, K] that words and scales represent, in fp32 or wider."""
    shifts = torch.arange(0, 32, 4, dtype=torch.int32, device=words.device)
    integers = (words[..., None] >> shifts & 15).flatten(-2)[..., :K] - 8
    return integers * widen(scales).repeat_interleave(GROUP, dim=-1)[..., :K]


def int4_linear(
    x: Tensor,
    words: Tensor,
    scales: Tensor,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """(x · weightᵀ) · scale + residual, summed in fp32.

    x [M, K], words [N, ⌈K / 8⌉], scales [N, ⌈K / 32⌉], residual [M, N] -> [M, N], in `out_dtype` or the type of x
    """
    return linear(widen(x), _numbers(words, scales, x.shape[1]), NO_BIAS, residual, scale, out_dtype or x.dtype)


def int4_grouped_linear(x: Tensor, words: Tensor, scales: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """`grouped_linear`, with a weight in four bits for each expert.

    x [rows, K], words [experts, N, ⌈K / 8⌉], scales [experts, N, ⌈K / 32⌉], starts and counts [experts] -> [rows, N]
    """
    out = x.new_zeros(len(x), words.shape[1])
    for expert, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        if count:
            out[start : start + count] = int4_linear(x[start : start + count], words[expert], scales[expert])
    return out


def int4_mlp(
    x: Tensor,
    gain: Tensor,
    eps: float,
    gate_up: Tensor,
    gate_up_scales: Tensor,
    down: Tensor,
    down_scales: Tensor,
    *,
    rms_norm: Part,
    swiglu: Part,
    int4_linear: Part,
) -> Tensor:
    """`mlp`, with its weights in four bits.   x [tokens, width] -> [tokens, width]"""
    hidden = swiglu(int4_linear(rms_norm(x, gain, eps), gate_up, gate_up_scales))
    return int4_linear(hidden, down, down_scales, x)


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
    rms_norm: Part,
    linear: Part,
    route: Callable[..., tuple[Tensor, Tensor]],
    moe_map: Callable[..., tuple[Tensor, Tensor, Tensor]],
    moe_expand: Part,
    swiglu: Part,
    int4_grouped_linear: Part,
    moe_reduce: Part,
) -> Tensor:
    """`moe`, with its experts in four bits. The router is not rounded.   x [tokens, width] -> [tokens, width]"""
    normed = rms_norm(x, gain, eps)
    logits = linear(normed, router, NO_BIAS, NO_RESIDUAL, 1.0, torch.float32)
    weights, experts = route(logits, router_bias, routing)
    positions, starts, counts = moe_map(experts, len(gate_up))
    hidden = swiglu(int4_grouped_linear(moe_expand(normed, positions), gate_up, gate_up_scales, starts, counts))
    return moe_reduce(int4_grouped_linear(hidden, down, down_scales, starts, counts), positions, weights, x)
