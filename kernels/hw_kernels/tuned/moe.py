"""The MoE layer for one token in three launches, where its parts take eight.

One token needs no sorting: its slots are the groups. Ranking a few dozen logits is so cheap that every program
does it for itself, and no launch is spent on routing. More tokens go through the parts, which read each expert once.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.example.route import rank_experts
from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.matvec import stream
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, load_row, normalize, weight_rows
from hw_kernels.tuned.common.projection import project
from scratch_reference import layers
from scratch_reference.fusions import Part
from scratch_reference.moe import Routing


@triton.jit
def rank(logits_ptr, bias_ptr, ROUTED: tl.constexpr, ROUTING: tl.constexpr):
    """Every expert's number, score and place."""
    expert = tl.arange(0, triton.next_power_of_2(ROUTED))
    logits = tl.load(logits_ptr + expert, mask=expert < ROUTED, other=float("-inf"))
    scores, place = rank_experts(
        logits, bias_ptr, ROUTED, ROUTING.groups, ROUTING.top_groups, ROUTING.sigmoid, ROUTING.groups > 1
    )
    return expert, scores, place


@triton.jit
def gate_up_kernel(
    x_ptr, gain_ptr, logits_ptr, bias_ptr, weight_ptr, hidden_ptr, weight_strides, eps,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    # The shared experts' programs start first: they alone know their weights before the router has finished.
    slot = tl.num_programs(1) - 1 - tl.program_id(1)
    rows, n = weight_rows(tl.program_id(0), N, "swiglu", BLOCK_N)
    row_ptrs = weight_ptr + rows[:, None] * weight_strides[1]
    k = tl.arange(0, BLOCK_K)[None, :]
    gain = load_row(gain_ptr, k, K)
    if slot >= ROUTING.top_k:
        w = stream(row_ptrs + (ROUTED + slot - ROUTING.top_k).to(tl.int64) * weight_strides[0], k, K)
        wait_for_inputs(OVERLAP)
    else:
        wait_for_inputs(OVERLAP)
        expert, _, place = rank(logits_ptr, bias_ptr, ROUTED, ROUTING)
        w = stream(row_ptrs + tl.sum(tl.where(place == slot, expert, 0)).to(tl.int64) * weight_strides[0], k, K)
    x = normalize(load_row(x_ptr, k, K), k, eps, K, False) * gain
    tl.store(hidden_ptr + slot * N + n, activate(tl.sum(w * x, axis=1)[None, :], "swiglu"), mask=n < N)


@triton.jit
def down_kernel(
    x_ptr, hidden_ptr, logits_ptr, bias_ptr, weight_ptr, out_ptr, weight_strides,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_S: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program owns a few outputs in all the slots, so it can add them up itself. Its tiles are [slots, n, k]."""
    # The logits are two launches old, so all the routing and the first loads can come before the wait.
    expert, scores, place = rank(logits_ptr, bias_ptr, ROUTED, ROUTING)
    slot = tl.arange(0, BLOCK_S)
    is_routed, present = slot < ROUTING.top_k, slot < ROUTING.top_k + ROUTING.shared
    fills = (place[None, :] == slot[:, None]) & is_routed[:, None]
    chosen = tl.where(is_routed, tl.sum(tl.where(fills, expert[None, :], 0), axis=1), ROUTED + slot - ROUTING.top_k)
    share = tl.sum(tl.where(fills, scores[None, :], 0.0), axis=1)
    if ROUTING.normalize:
        share /= tl.sum(share) + 1e-20
    share = tl.where(is_routed, share * ROUTING.scale, 1.0)

    n, k = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, None, :]
    offsets = chosen.to(tl.int64)[:, None] * weight_strides[0] + tl.minimum(n, N - 1)[None, :] * weight_strides[1]
    row_ptrs, hidden_ptrs = weight_ptr + offsets[:, :, None], hidden_ptr + slot[:, None, None] * K
    width = tl.where(present, K, 0)[:, None, None]  # a slot that only pads the block has an empty row
    w = stream(row_ptrs, k, width)

    wait_for_inputs(OVERLAP)
    residual = load_row(x_ptr, n, N)
    acc = w * load_row(hidden_ptrs, k, width)
    for start in tl.static_range(BLOCK_K, K, BLOCK_K):
        acc += stream(row_ptrs, start + k, width) * load_row(hidden_ptrs, start + k, width)
    tl.store(out_ptr + n, tl.sum(tl.sum(acc, axis=2) * share[:, None], axis=0) + residual, mask=n < N)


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
    if len(x) > 1 or len(router) > 64:  # comparing every pair of experts is cheap only while they are few
        return layers.moe(
            x, gain, eps, router, router_bias, routing, gate_up, down,
            rms_norm=rms_norm, linear=linear, route=route, moe_map=moe_map, moe_expand=moe_expand,
            grouped_linear_swiglu=grouped_linear_swiglu, grouped_linear=grouped_linear, moe_reduce=moe_reduce,
        )  # fmt: skip

    (_, width, N), slots = down.shape, routing.top_k + routing.shared
    logits = project(x, router, Epilogue(), Norm(gain, None, eps), torch.float32)
    common = {"ROUTED": len(router), "ROUTING": routing, **overlap(x)}

    hidden = x.new_empty(slots, N)
    launch = tables.matvec_launch(x, slots * 2 * N, width, whole_row=True)
    gate_up_kernel[(triton.cdiv(2 * N, launch["BLOCK_N"]), slots)](
        x, gain, logits, router_bias, gate_up, hidden, gate_up.stride(), eps, N=N, K=width, **launch, **common
    )

    out = x.new_empty(x.shape)
    block_s, block_k = triton.next_power_of_2(slots), min(block_for(N), 512)
    block_n = min(tiles(x, BLOCK_N=(width, 2))["BLOCK_N"], 2**20 // (block_s * block_k))
    down_kernel[(triton.cdiv(width, block_n),)](
        x, hidden, logits, router_bias, down, out, down.stride(),
        N=width, K=N, BLOCK_S=block_s, BLOCK_N=block_n, BLOCK_K=block_k, **common,
    )  # fmt: skip
    return out
