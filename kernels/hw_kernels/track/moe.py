"""The mixture of experts, with a short path for one token.

One token's slots all name different experts, so there is nothing to sort. Each slot is a matrix-vector product, whose
program looks up its own expert. Two kernels replace the six launches from `moe_map` to `moe_reduce`.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import launcher, whole_rows
from scratch_reference.fusions import NO_BIAS, NO_RESIDUAL, Part
from scratch_reference.moe import Routing


@triton.jit
def gate_up_kernel(
    x_ptr, experts_ptr, weight_ptr, hidden_ptr, weight_strides, N, K,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """Program (j, slot) makes block j of that slot's hidden row. Each `up` row is N rows after its gate row."""
    if OVERLAP:  # no weight can be loaded before the wait, because the previous kernel chooses the experts
        gdc_wait()
        gdc_launch_dependents()

    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    slot = tl.program_id(1)
    expert = tl.load(experts_ptr + slot).to(tl.int64)
    w_ptrs, inside = weight_ptr + expert * weight_strides[0] + k, (n[:, None] < N) & (k < K)
    w_gate = tl.load(w_ptrs + n[:, None] * weight_strides[1], mask=inside, other=0.0)
    w_up = tl.load(w_ptrs + (N + n[:, None]) * weight_strides[1], mask=inside, other=0.0)

    x = tl.load(x_ptr + k, mask=k < K, other=0.0).to(tl.float32)
    gate, up = tl.sum(w_gate * x, axis=1), tl.sum(w_up * x, axis=1)
    tl.store(hidden_ptr + slot * N + n, gate * tl.sigmoid(gate) * up, mask=n < N)


@triton.jit
def down_kernel(
    hidden_ptr, experts_ptr, shares_ptr, weight_ptr, residual_ptr, out_ptr, weight_strides, N, K,
    SLOTS: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program makes BLOCK_N outputs for all the slots, so it can add up the slots without atomics."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w_ptrs, inside = weight_ptr + n[:, None] * weight_strides[1] + k, (n[:, None] < N) & (k < K)
    acc = tl.zeros([BLOCK_N, BLOCK_K], tl.float32)
    for slot in tl.static_range(SLOTS):  # unrolled, so that no slot's loads wait for the slot before
        expert, share = tl.load(experts_ptr + slot).to(tl.int64), tl.load(shares_ptr + slot)
        w = tl.load(w_ptrs + expert * weight_strides[0], mask=inside, other=0.0)
        acc += w * (share * tl.load(hidden_ptr + slot * K + k, mask=k < K, other=0.0))
    tl.store(out_ptr + n, tl.sum(acc, axis=1) + tl.load(residual_ptr + n, mask=n < N, other=0.0), mask=n < N)


def mix_one_token(x: Tensor, normed: Tensor, shares: Tensor, experts: Tensor, gate_up: Tensor, down: Tensor) -> Tensor:
    """x and normed [1, width], shares and experts [1, slots] -> [1, width]"""
    (_, width, hidden_width), slots = down.shape, experts.shape[1]
    overlap = card_of(x).dependent_launch
    hidden, block = x.new_empty(slots, hidden_width), whole_rows(gate_up, 1)
    gate_up_kernel[(triton.cdiv(hidden_width, block["BLOCK_N"]), slots)](
        normed, experts, gate_up, hidden, gate_up.stride(), hidden_width, width,
        OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip

    out, block = x.new_empty(x.shape), whole_rows(down, 2)
    down_kernel[(triton.cdiv(width, block["BLOCK_N"]),)](
        hidden, experts, shares, down, x, out, down.stride(), width, hidden_width,
        SLOTS=slots, OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip
    return out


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
    """x [tokens, width], gain [width], router [routed, width], router_bias [routed],
    gate_up [experts, 2 × hidden, width], down [experts, width, hidden] -> [tokens, width]
    """
    normed = rms_norm(x, gain, eps)
    logits = linear(normed, router, NO_BIAS, NO_RESIDUAL, 1.0, torch.float32)
    shares, experts = route(logits, router_bias, routing)
    if len(x) == 1:
        return mix_one_token(x, normed, shares, experts, gate_up, down)

    positions, starts, counts = moe_map(experts, len(gate_up))
    hidden = grouped_linear_swiglu(moe_expand(normed, positions), gate_up, starts, counts)
    return moe_reduce(grouped_linear(hidden, down, starts, counts), positions, shares, x)
