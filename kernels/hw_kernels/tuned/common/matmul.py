"""The tiled matmul over plain pointers: for any card, any alignment and any number of rows."""

from typing import Literal, NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.int4 import load_numbers
from hw_kernels.tuned.common.overlap import overlap, prefetch, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, load_row, weight_rows
from hw_kernels.tuned.common.scales import DEPTH, scale_rows, scales_of

Activation = Literal["none", "gelu", "swiglu"]


class Epilogue(NamedTuple):
    """activation(product + bias) · scale + residual"""

    bias: Tensor | None = None
    activation: Activation = "none"
    scale: float = 1.0
    residual: Tensor | None = None


@triton.jit
def locate(tile, tiles_down, tiles_across):
    """Number the tiles down columns of 8, so that tiles that run together share their operands in the L2 cache."""
    band, within = tile // (8 * tiles_across), tile % (8 * tiles_across)
    height = tl.minimum(tiles_down - 8 * band, 8)
    return 8 * band + within % height, within // height


@triton.jit
def prefetch_weights(w_rows, K: tl.constexpr, OVERLAP: tl.constexpr):
    """Only the start of each row, because prefetching more delays the previous kernel."""
    ROW: tl.constexpr = (K + 7) // 8 if w_rows.dtype.element_ty == tl.int32 else K
    prefetch(w_rows, min(ROW, 256), OVERLAP)


@triton.jit
def product(
    x_rows, present, w_rows, x_scale_rows, w_scale_rows, K: tl.constexpr, BLOCK_K: tl.constexpr, AHEAD: tl.constexpr = 0
):
    """Pointers to rows of x and of a weight, and to their scales -> fp32 [len(x_rows), len(w_rows)]

    Hopper's fastest instruction, wgmma, needs 64 rows in its first operand, but only 8 columns in its second. So for a
    short tile of x, the weight goes first, and the product is transposed.

    If AHEAD is not 0, the L2 cache fetches the weights that many columns early. It gets two steps of a row at a time,
    because memory is faster with longer runs of bytes.
    """
    M: tl.constexpr = x_rows.shape[0]
    N: tl.constexpr = w_rows.shape[0]
    TRANSPOSED: tl.constexpr = M < 64 and N >= 64 and w_rows.dtype.element_ty.primitive_bitwidth == 16
    acc = tl.zeros([N, M] if TRANSPOSED else [M, N], tl.float32)
    prefetch(w_rows, min(AHEAD, K), AHEAD > 0)
    for start in range(0, K, BLOCK_K):
        if AHEAD > 0 and start % (2 * BLOCK_K) == 0 and start + AHEAD + 2 * BLOCK_K <= K:
            prefetch(w_rows + start + AHEAD, 2 * BLOCK_K, True)
        k = start + tl.arange(0, BLOCK_K)
        inside = (k < K) | (K % BLOCK_K == 0)  # where K divides evenly, the compiler drops the mask
        x = tl.load(x_rows[:, None] + k[None, :], mask=present[:, None] & inside[None, :], other=0.0)
        if w_rows.dtype.element_ty == tl.int32:
            w = load_numbers(w_rows, w_scale_rows, start, K, BLOCK_K).T
        else:
            w = tl.load(w_rows[None, :] + k[:, None], mask=inside[:, None], other=0.0)
        if w.dtype.is_fp8():
            term = tl.dot(x, w.to(x.dtype)) * tl.load(w_scale_rows + start // DEPTH)[None, :]
            if x.dtype.is_fp8():
                term *= tl.load(x_scale_rows + start // DEPTH, mask=present, other=0.0)[:, None]
            acc += term
        else:
            acc = tl.dot(w.T, x.T, acc) if TRANSPOSED else tl.dot(x, w, acc)
    return acc.T if TRANSPOSED else acc


@triton.jit(do_not_specialize=["M"])
def matmul_kernel(
    x_ptr, x_scales, weight_ptr, weight_scales, bias_ptr, residual_ptr, out_ptr, x_stride, weight_stride, M, scale,
    N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    tiles_down = tl.cdiv(M, BLOCK_M)
    i, j = locate(tl.program_id(0), tiles_down, tl.num_programs(0) // tiles_down)
    m = i.to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)
    rows, n = weight_rows(j, N, ACTIVATION, BLOCK_N)
    w_rows = weight_ptr + rows * weight_stride
    FEW_ROWS: tl.constexpr = BLOCK_M <= 64  # with few rows, the time is spent waiting for loads, so start them early
    prefetch_weights(w_rows, K, OVERLAP and FEW_ROWS)
    bias = load_row(bias_ptr, n, N)

    wait_for_inputs(OVERLAP)
    offsets, inside = m[:, None] * N + n, (m[:, None] < M) & (n < N)
    if residual_ptr is not None and FEW_ROWS:
        residual = tl.load(residual_ptr + offsets, mask=inside, other=0.0)
    x_scale_rows, w_scale_rows = scale_rows(x_scales, 0, m), scale_rows(weight_scales, 0, rows)
    y = product(x_ptr + m * x_stride, m < M, w_rows, x_scale_rows, w_scale_rows, K, BLOCK_K) + bias
    y = activate(y, ACTIVATION, out_ptr.dtype.element_ty) * scale
    if residual_ptr is not None:
        y += residual if FEW_ROWS else tl.load(residual_ptr + offsets, mask=inside, other=0.0)
    tl.store(out_ptr + offsets, y, mask=inside)


def matmul(
    x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue, x_scales: Tensor | None, scales: Tensor | None
) -> None:
    """x [M, K] -> out [M, N]"""
    (M, K), columns = x.shape, len(weight)
    launch = tables.gemm_launch(tables.matmul_tile(M, columns, K, tables.bits(weight)), x, weight, M)
    matmul_kernel[(triton.cdiv(M, launch["BLOCK_M"]) * triton.cdiv(columns, launch["BLOCK_N"]),)](
        x, scales_of(x, x_scales), weight, scales_of(weight, scales), epilogue.bias, epilogue.residual, out,
        x.stride(0), weight.stride(0), M, epilogue.scale,
        N=out.shape[1], K=K, ACTIVATION=epilogue.activation, **launch, **overlap(x),
    )  # fmt: skip
