"""Grouped GEMM with one program for each tile, so that an expert with many rows does not delay the others.

The host does not know how many rows each expert has. But it knows an upper bound on the number of tiles, because each
expert wastes less than one tile. The host launches that many programs, and each program reads the counts to find its
expert and its tile.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Activation, product
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, find_group, weight_rows
from hw_kernels.tuned.common.progress import report, wait_for_rows
from hw_kernels.tuned.common.scales import scale_rows, scales_of


@triton.jit
def find_expert(tile, starts_ptr, counts_ptr, EXPERTS: tl.constexpr, BLOCK_E: tl.constexpr, BLOCK_M: tl.constexpr):
    """This tile's expert, the tile's first row, and the end of the expert's rows. A spare tile gets an end of 0."""
    e = tl.arange(0, BLOCK_E)
    starts = tl.load(starts_ptr + e, mask=e < EXPERTS, other=0).to(tl.int32)
    counts = tl.load(counts_ptr + e, mask=e < EXPERTS, other=0).to(tl.int32)
    # The last tiles start first. They belong to the shared experts, which have the most arithmetic for their bytes.
    mine, first_row = find_group(tl.sum(tl.cdiv(counts, BLOCK_M)) - 1 - tile, counts, BLOCK_M)
    start = tl.sum(tl.where(mine, starts, 0))
    return tl.sum(tl.where(mine, e, 0)), start + first_row, start + tl.sum(tl.where(mine, counts, 0))


@triton.jit
def grouped_kernel(
    x_ptr, x_scales, sources_ptr, weight_ptr, weight_scales, starts_ptr, counts_ptr, out_ptr, progress_ptr,
    x_stride, weight_strides,
    EXPERTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr, TILES_ACROSS: tl.constexpr,
    BLOCK_E: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
    AHEAD: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    i, j = tl.program_id(0) // TILES_ACROSS, tl.program_id(0) % TILES_ACROSS
    IS_FIRST: tl.constexpr = ACTIVATION == "swiglu"  # of an expert's two products
    if IS_FIRST or progress_ptr is None:
        wait_for_inputs(OVERLAP)
    expert, first, end = find_expert(i, starts_ptr, counts_ptr, EXPERTS, BLOCK_E, BLOCK_M)
    expert = expert.to(tl.int64)
    if not IS_FIRST and progress_ptr is not None and end > 0:
        wait_for_rows(progress_ptr + expert, tl.load(counts_ptr + expert), K)
    # An expert's last tile is often half empty. So a tall tile is compiled twice, once with half of its height.
    # That version has so little arithmetic that it waits for its weights, so only that version prefetches them.
    IS_TALL: tl.constexpr = BLOCK_M >= 128 or (BLOCK_M == 64 and weight_scales is None)
    is_short = IS_TALL and end - first <= BLOCK_M // 2
    for halved in tl.static_range(2 if IS_TALL else 1):
        if end > 0 and is_short == halved:
            m = first.to(tl.int64) + tl.arange(0, BLOCK_M >> halved)
            rows, n = weight_rows(j, N, ACTIVATION, BLOCK_N)
            w_rows = weight_ptr + expert * weight_strides[0] + rows * weight_strides[1]
            source = m if sources_ptr is None else tl.load(sources_ptr + m, mask=m < end, other=0).to(tl.int64)
            x_scale_rows, w_scale_rows = scale_rows(x_scales, 0, source), scale_rows(weight_scales, expert, rows)
            x_rows = x_ptr + source * x_stride
            y = product(x_rows, m < end, w_rows, x_scale_rows, w_scale_rows, K, BLOCK_K, AHEAD * (halved and OVERLAP))
            y = activate(y, ACTIVATION, out_ptr.dtype.element_ty)
            inside = (m[:, None] < end) & (n < N)
            tl.store(out_ptr + m[:, None] * N + n, y, mask=inside)
            if IS_FIRST and progress_ptr is not None:
                report(progress_ptr + expert, inside)


def grouped_matmul(
    x: Tensor,
    weight: Tensor,
    starts: Tensor,
    counts: Tensor,
    activation: Activation,
    out_dtype: torch.dtype | None = None,
    x_scales: Tensor | None = None,
    scales: Tensor | None = None,
    sources: Tensor | None = None,
    progress: Tensor | None = None,
) -> Tensor:
    """x [rows, K], weight [experts, N, K] -> [rows, N]; with SwiGLU the weight is [experts, 2 × N, K]

    If `sources` [rows] is given, the product reads x[sources] in place of x. An expert's two products may share
    the counters `progress`.
    """
    rows, (experts, columns, _), K = len(x if sources is None else sources), weight.shape, x.shape[1]
    out = x.new_empty(rows, columns // (2 if activation == "swiglu" else 1), dtype=out_dtype)
    tile = tables.grouped_tile(rows / experts, tables.bits(weight), is_down=activation == "none")
    launch = tables.gemm_launch(tile, x, weight, rows // experts)
    tiles_down = rows // launch["BLOCK_M"] + min(experts, rows)
    tiles_across = triton.cdiv(columns, launch["BLOCK_N"])
    grouped_kernel[(tiles_down * tiles_across,)](
        x, scales_of(x, x_scales), sources, weight, scales_of(weight, scales), starts, counts, out, progress,
        x.stride(0), weight.stride(),
        EXPERTS=experts, N=out.shape[1], K=K, ACTIVATION=activation, TILES_ACROSS=tiles_across,
        BLOCK_E=block_for(experts), AHEAD=tile.ahead, **launch, **overlap(x),
    )  # fmt: skip
    return out
