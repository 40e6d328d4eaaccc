"""The MoE layer for one token in four launches, where its parts take eight: router, route, gate and up, down.

One token needs no sorting, since its slots are the groups. More tokens go through the parts, which read each expert
once however many tokens chose it.
"""

from collections.abc import Callable

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher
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
def gate_up_kernel(
    x_ptr, gain_ptr, experts_ptr, weight_ptr, hidden_ptr, weight_strides, eps,
    ROUTED: tl.constexpr, TOP_K: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    # The shared experts' programs start first: they alone know their weights before the routing is done.
    slot = tl.num_programs(1) - 1 - tl.program_id(1)
    rows, n = weight_rows(tl.program_id(0), N, "swiglu", BLOCK_N)
    row_ptrs = weight_ptr + rows[:, None] * weight_strides[1]
    k = tl.arange(0, BLOCK_K)[None, :]
    gain = load_row(gain_ptr, k, K)
    if slot >= TOP_K:
        w = stream(row_ptrs + (ROUTED + slot - TOP_K).to(tl.int64) * weight_strides[0], k, K)
        wait_for_inputs(OVERLAP)
    else:
        wait_for_inputs(OVERLAP)
        w = stream(row_ptrs + tl.load(experts_ptr + slot).to(tl.int64) * weight_strides[0], k, K)
    x = normalize(load_row(x_ptr, k, K), k, eps, K, False) * gain
    y = activate(tl.sum(w * x, axis=1)[None, :], "swiglu", hidden_ptr.dtype.element_ty)
    tl.store(hidden_ptr + slot * N + n, y, mask=n < N)


@triton.jit
def down_kernel(
    x_ptr, hidden_ptr, shares_ptr, experts_ptr, weight_ptr, out_ptr, weight_strides,
    SLOTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program owns a few outputs in all the slots, so it can add them up itself."""
    rows, n = weight_rows(tl.program_id(0), N, "none", BLOCK_N)
    row_ptrs = weight_ptr + rows[:, None] * weight_strides[1]
    k = tl.broadcast_to(tl.arange(0, BLOCK_K)[None, :], BLOCK_N, BLOCK_K)
    # The routing is two launches old, so every weight can be asked for before the wait.
    weights = ()  # type: tuple
    for slot in tl.static_range(SLOTS):
        weights += (stream(row_ptrs + tl.load(experts_ptr + slot).to(tl.int64) * weight_strides[0], k, K),)
    residual = load_row(x_ptr, n, N)

    wait_for_inputs(OVERLAP)
    acc = tl.zeros([BLOCK_N, BLOCK_K], tl.float32)
    for slot in tl.static_range(SLOTS):
        acc += weights[slot] * (load_row(hidden_ptr + slot * K, k, K) * tl.load(shares_ptr + slot))
    tl.store(out_ptr + n, tl.sum(acc, axis=1)[None, :] + residual, mask=n < N)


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
    if len(x) > 1:
        return layers.moe(
            x, gain, eps, router, router_bias, routing, gate_up, down,
            rms_norm=rms_norm, linear=linear, route=route, moe_map=moe_map, moe_expand=moe_expand,
            grouped_linear_swiglu=grouped_linear_swiglu, grouped_linear=grouped_linear, moe_reduce=moe_reduce,
        )  # fmt: skip

    (_, width, N), slots = down.shape, routing.top_k + routing.shared
    logits = project(x, router, Epilogue(), Norm(gain, None, eps), torch.float32)
    shares, experts = route(logits, router_bias, routing)

    hidden = x.new_empty(slots, N)
    launch = tables.matvec_launch(tables.matvec_tile(slots * 2 * N, width), x, 2 * N, width, whole_row=True)
    gate_up_kernel[(triton.cdiv(2 * N, launch["BLOCK_N"]), slots)](
        x, gain, experts, gate_up, hidden, gate_up.stride(), eps,
        ROUTED=len(router), TOP_K=routing.top_k, N=N, K=width, **launch, **overlap(x),
    )  # fmt: skip

    out = x.new_empty(x.shape)
    launch = tables.matvec_launch(tables.expert_down_tile(N), x, width, N, whole_row=True)
    down_kernel[(triton.cdiv(width, launch["BLOCK_N"]),)](
        x, hidden, shares, experts, down, out, down.stride(), SLOTS=slots, N=width, K=N, **launch, **overlap(x)
    )
    return out
