"""The MoE layer. A token or two take four launches: router, route, gate and up, down. With few experts, three do.

So few tokens need no sorting, because they seldom choose the same expert. When they do, their programs run side by
side, and the L2 cache serves the second one. For more tokens, see `unsorted_experts.py` and `sorted_experts.py`.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.choices import Choices, expert_in, shares_of
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.matvec import load_weights
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, load_row, normalize, weight_rows
from hw_kernels.tuned.common.progress import new_progress
from hw_kernels.tuned.common.projection import project
from hw_kernels.tuned.common.router import normed_and_logits
from hw_kernels.tuned.common.scales import scales_of, weigh
from hw_kernels.tuned.common.sorted_experts import add_up, mix_sorted
from hw_kernels.tuned.common.unsorted_experts import each_slot
from scratch_reference.moe import Routing


@triton.jit
def load_expert(weight_ptr, weight_strides, scales, expert, rows, k, K: tl.constexpr):
    """Some whole rows of one expert's matrix, and their scales."""
    expert = tl.cast(expert, tl.int64)
    return load_weights(
        weight_ptr + expert * weight_strides[0] + rows * weight_strides[1], scales, expert, rows, 0, k, K
    )


@triton.jit
def gate_up_kernel(
    x_ptr, gain_ptr, choices, weight_ptr, scales, hidden_ptr, x_stride, weight_strides, eps,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    # The shared experts' programs start first, because only they can load their weights before the routing is done.
    token, slot = tl.program_id(0), tl.num_programs(2) - 1 - tl.program_id(2)
    place = token * tl.num_programs(2) + slot
    rows, n = weight_rows(tl.program_id(1), N, "swiglu", BLOCK_N)
    k = tl.arange(0, BLOCK_K)[None, :]
    gain = load_row(gain_ptr, k, K)
    expert = ROUTED + slot - ROUTING.top_k
    if slot < ROUTING.top_k:
        wait_for_inputs(OVERLAP)
        expert = expert_in(slot, token, choices, ROUTED, ROUTING)
    w, run_scales = load_expert(weight_ptr, weight_strides, scales, expert, rows, k, K)
    wait_for_inputs(OVERLAP)
    x = normalize(load_row(x_ptr + token * x_stride, k, K), k, eps, K, False) * gain
    y = activate(tl.sum(weigh(w, run_scales, x), axis=1)[None, :], "swiglu", hidden_ptr.dtype.element_ty)
    tl.store(hidden_ptr + place * N + n, y, mask=n < N)


@triton.jit
def down_kernel(
    x_ptr, hidden_ptr, choices, weight_ptr, scales, out_ptr, x_stride, weight_strides,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program computes a few outputs for all the slots, so it can add up the slots itself."""
    TOP_K: tl.constexpr = ROUTING.top_k
    SLOTS: tl.constexpr = TOP_K + ROUTING.shared
    token = tl.program_id(0)
    hidden_ptr += token * SLOTS * K
    rows, n = weight_rows(tl.program_id(1), N, "none", BLOCK_N)
    k = tl.arange(0, BLOCK_K)[None, :]
    if weight_ptr.dtype.element_ty != tl.int32:  # a thread then loads the part of `hidden` that matches its weights
        k = tl.broadcast_to(k, BLOCK_N, BLOCK_K)
    # The choices were computed two launches ago, so every weight can be loaded before the wait.
    experts, weights = (), ()  # type: tuple, tuple
    for slot in tl.static_range(TOP_K):
        experts += (expert_in(slot, token, choices, ROUTED, ROUTING),)
    for slot in tl.static_range(SLOTS):
        expert = experts[slot] if slot < TOP_K else ROUTED + slot - TOP_K
        weights += (load_expert(weight_ptr, weight_strides, scales, expert, rows, k, K),)
    shares = shares_of(experts, token, choices, ROUTED, ROUTING)
    residual = load_row(x_ptr + token * x_stride, n, N)

    wait_for_inputs(OVERLAP)
    acc = 0.0
    for slot in tl.static_range(SLOTS):
        w, run_scales = weights[slot]
        share = shares[slot] if slot < TOP_K else 1.0
        acc += weigh(w, run_scales * share, load_row(hidden_ptr + slot * K, k, K))
    tl.store(out_ptr + token * N + n, tl.sum(acc, axis=1)[None, :] + residual, mask=n < N)


def mix(
    x: Tensor,
    gain: Tensor,
    eps: float,
    router: Tensor,
    router_bias: Tensor | None,
    routing: Routing,
    route: Callable[..., tuple[Tensor, Tensor]],
    gate_up: Tensor,
    down: Tensor,
    gate_up_scales: Tensor | None = None,
    down_scales: Tensor | None = None,
) -> Tensor:
    """x [tokens, width] -> [tokens, width]"""
    width, N, slots = x.shape[1], gate_up.shape[1] // 2, routing.top_k + routing.shared
    norm = Norm(gain, shift=None, eps=eps)
    if len(x) > tables.MATVEC_ROWS:
        sorts = tables.sorts_tokens(x, gate_up, slots)
        progress = None if sorts else new_progress(x, len(down))  # a sort makes its own counters
        normed, logits = normed_and_logits(x, norm, router, progress)
        shares, experts = route(logits, router_bias, routing)
        if sorts:
            return mix_sorted(x, normed, shares, experts, gate_up, down, gate_up_scales, down_scales)
        hidden = each_slot(normed, experts, gate_up, gate_up_scales, "swiglu", progress)
        return add_up(x, each_slot(hidden, experts, down, down_scales, "none", progress), shares)

    logits = project(x, router, Epilogue(), norm, torch.float32)
    if router_bias is None and tables.ranks_logits(routing, len(router), tables.bits(gate_up)):
        choices = Choices(logits)
    else:
        choices = Choices(None, *route(logits, router_bias, routing))
    hidden = x.new_empty(len(x), slots, N)
    tile = tables.matvec_tile(slots * 2 * N, width, tables.bits(gate_up))
    launch = tables.matvec_launch(tile, x, 2 * N, width, whole_row=True)
    gate_up_kernel[(len(x), triton.cdiv(2 * N, launch["BLOCK_N"]), slots)](
        x, gain, choices, gate_up, scales_of(gate_up, gate_up_scales), hidden, x.stride(0), gate_up.stride(), eps,
        ROUTED=len(router), ROUTING=routing, N=N, K=width, **launch, **overlap(x),
    )  # fmt: skip

    out = x.new_empty(x.shape)
    launch = tables.matvec_launch(tables.expert_down_tile(len(x), N, tables.bits(down)), x, width, N, whole_row=True)
    down_kernel[(len(x), triton.cdiv(width, launch["BLOCK_N"]))](
        x, hidden, choices, down, scales_of(down, down_scales), out, x.stride(0), down.stride(),
        ROUTED=len(router), ROUTING=routing, N=width, K=N, **launch, **overlap(x),
    )  # fmt: skip
    return out
