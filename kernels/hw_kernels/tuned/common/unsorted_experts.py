"""The experts for so few tokens that a sort would not be worth its launch.

A program owns some columns of one expert, and reads all the tokens' choices itself. If all the tokens fit in its tile,
row i is token i, and a mask hides the tokens that did not choose this expert. The masked rows cost nothing, because the
program spends its time waiting for the weights. With more tokens, the program moves its own tokens to the front.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Activation, prefetch_weights, product
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, weight_rows
from hw_kernels.tuned.common.progress import report, wait_for_rows
from hw_kernels.tuned.common.scales import scale_rows, scales_of


@triton.jit
def compacted(places, first, BLOCK_M: tl.constexpr):
    """Drop each −1 from `places`, and return BLOCK_M of the others, from number `first` on. −1 fills the rest."""
    row = tl.cumsum((places >= 0).to(tl.int32)) - 1 - first
    return tl.max(tl.where(row[:, None] == tl.arange(0, BLOCK_M)[None, :], places[:, None], -1), axis=0)


@triton.jit(do_not_specialize=["tokens"])
def expert_kernel(
    x_ptr, experts_ptr, weight_ptr, scales, out_ptr, progress_ptr, weight_strides, tokens,
    SLOTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_T: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    IS_FIRST: tl.constexpr = ACTIVATION == "swiglu"  # of an expert's two products
    expert = tl.program_id(1).to(tl.int64)
    rows, n = weight_rows(tl.program_id(0), N, ACTIVATION, BLOCK_N)
    w_rows = weight_ptr + expert * weight_strides[0] + rows * weight_strides[1]
    token, slot = tl.arange(0, BLOCK_T), tl.arange(0, triton.next_power_of_2(SLOTS))[None, :]
    places = token[:, None] * SLOTS + slot
    if IS_FIRST:
        if tokens * SLOTS >= 2 * tl.num_programs(1):  # then the routing will choose nearly every expert
            prefetch_weights(w_rows, K, OVERLAP)
        wait_for_inputs(OVERLAP)
    choices = tl.load(experts_ptr + places, mask=(token[:, None] < tokens) & (slot < SLOTS), other=-1)
    mine = tl.max(tl.where(choices == expert, places, -1), axis=1)  # each token's place for this expert, or −1
    count = tl.sum((mine >= 0).to(tl.int32))
    if count > 0:
        if not IS_FIRST:  # the routing was computed two launches ago, so the second product waits only here
            prefetch_weights(w_rows, K, OVERLAP)
            if progress_ptr is None:
                wait_for_inputs(OVERLAP)
            else:
                wait_for_rows(progress_ptr + expert, count, K)
        ALL_FIT: tl.constexpr = BLOCK_T == BLOCK_M
        for first in range(0, 1 if ALL_FIT else count, BLOCK_M):
            place = mine if ALL_FIT else compacted(mine, first, BLOCK_M)
            source = place // SLOTS if IS_FIRST else place
            y = product(x_ptr + source * K, place >= 0, w_rows, 0, scale_rows(scales, expert, rows), K, BLOCK_K)
            y = activate(y, ACTIVATION, out_ptr.dtype.element_ty)
            inside = (place[:, None] >= 0) & (n < N)
            tl.store(out_ptr + place[:, None] * N + n, y, mask=inside)
            if IS_FIRST and progress_ptr is not None:
                report(progress_ptr + expert, inside)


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
        BLOCK_T=max(block_for(tokens), launch["BLOCK_M"]), **launch, **overlap(x),
    )  # fmt: skip
    return out
