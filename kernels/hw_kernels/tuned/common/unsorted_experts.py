"""The experts for a few tokens, which all fit in one tile. This takes two launches fewer than sorting does.

A program owns some columns of one expert. Row i of its tile is token i, and a mask hides the tokens that did not choose
this expert. The masked rows cost nothing, because the program spends its time waiting for the weights.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Activation, prefetch_weights, product
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, load_row, normalize, weight_rows
from hw_kernels.tuned.common.progress import report, wait_for_rows
from hw_kernels.tuned.common.scales import scale_rows, scales_of


@triton.jit
def router_kernel(
    x_ptr, gain_ptr, router_ptr, normed_ptr, logits_ptr, progress_ptr, x_stride, router_stride, eps,
    EXPERTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """The router is small, so each token can read all of it from the L2 cache."""
    token, k = tl.program_id(0), tl.arange(0, BLOCK_K)[None, :]
    rows, n = weight_rows(tl.program_id(1), N, "none", BLOCK_N)
    router, gain = load_row(router_ptr + rows[:, None] * router_stride, k, K), load_row(gain_ptr, k, K)
    make_way_and_wait(OVERLAP)
    x = normalize(load_row(x_ptr + token * x_stride, k, K), k, eps, K, False) * gain
    tl.store(normed_ptr + token * K + k, x, mask=(k < K) & (tl.program_id(1) == 0))
    tl.store(logits_ptr + token * N + n, tl.sum(router * x, axis=1)[None, :], mask=n < N)
    if progress_ptr is not None and token + tl.program_id(1) == 0:
        e = tl.arange(0, triton.next_power_of_2(EXPERTS))
        tl.store(progress_ptr + e, 0, mask=e < EXPERTS)


@triton.jit(do_not_specialize=["tokens"])
def expert_kernel(
    x_ptr, experts_ptr, weight_ptr, scales, out_ptr, progress_ptr, weight_strides, tokens,
    SLOTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    IS_FIRST: tl.constexpr = ACTIVATION == "swiglu"  # of an expert's two products
    expert = tl.program_id(1).to(tl.int64)
    rows, n = weight_rows(tl.program_id(0), N, ACTIVATION, BLOCK_N)
    w_rows = weight_ptr + expert * weight_strides[0] + rows * weight_strides[1]
    token, slot = tl.arange(0, BLOCK_M), tl.arange(0, triton.next_power_of_2(SLOTS))[None, :]
    places = token[:, None] * SLOTS + slot
    if IS_FIRST:
        if tokens * SLOTS >= 2 * tl.num_programs(1):  # then the routing will choose nearly every expert
            prefetch_weights(w_rows, K, OVERLAP)
        wait_for_inputs(OVERLAP)
    choices = tl.load(experts_ptr + places, mask=(token[:, None] < tokens) & (slot < SLOTS), other=-1)
    place = tl.max(tl.where(choices == expert, places, -1), axis=1)
    if tl.max(place) >= 0:
        if not IS_FIRST:  # the routing was computed two launches ago, so the second product waits only here
            prefetch_weights(w_rows, K, OVERLAP)
            if progress_ptr is None:
                wait_for_inputs(OVERLAP)
            else:
                wait_for_rows(progress_ptr + expert, tl.sum((place >= 0).to(tl.int32)), K)
        source = token if IS_FIRST else place
        y = product(x_ptr + source * K, place >= 0, w_rows, 0, scale_rows(scales, expert, rows), K, BLOCK_K)
        y = activate(y, ACTIVATION, out_ptr.dtype.element_ty)
        inside = (place[:, None] >= 0) & (n < N)
        tl.store(out_ptr + place[:, None] * N + n, y, mask=inside)
        if IS_FIRST and progress_ptr is not None:
            report(progress_ptr + expert, inside)


def normed_and_logits(x: Tensor, norm: Norm, router: Tensor, progress: Tensor | None) -> tuple[Tensor, Tensor]:
    """x [tokens, width], router [routed, width] -> [tokens, width], fp32 [tokens, routed]. Also zero `progress`."""
    (tokens, K), N = x.shape, len(router)
    normed, logits = x.new_empty(tokens, K), x.new_empty(tokens, N, dtype=torch.float32)
    launch = tables.matvec_launch(tables.ROUTER_TILE, x, N, K, whole_row=True)
    router_kernel[(tokens, triton.cdiv(N, launch["BLOCK_N"]))](
        x, norm.gain, router, normed, logits, progress, x.stride(0), router.stride(0), norm.eps,
        EXPERTS=0 if progress is None else len(progress), N=N, K=K, **launch, **overlap(x),
    )  # fmt: skip
    return normed, logits


def each_slot(
    x: Tensor, experts: Tensor, weight: Tensor, scales: Tensor | None, activation: Activation, progress: Tensor | None
) -> Tensor:
    """-> [tokens × slots, N]. With SwiGLU, x has a row for each token. Without it, x has a row for each slot."""
    (tokens, slots), (count, columns, _) = experts.shape, weight.shape
    out = x.new_empty(tokens * slots, columns // (2 if activation == "swiglu" else 1))
    launch = tables.gemm_launch(tables.unsorted_tile(tokens, tables.bits(weight)), x, weight, tokens)
    expert_kernel[(triton.cdiv(columns, launch["BLOCK_N"]), count)](
        x, experts, weight, scales_of(weight, scales), out, progress, weight.stride(), tokens,
        SLOTS=slots, N=out.shape[1], K=x.shape[1], ACTIVATION=activation,
        **launch | {"BLOCK_M": block_for(tokens)}, **overlap(x),
    )  # fmt: skip
    return out
