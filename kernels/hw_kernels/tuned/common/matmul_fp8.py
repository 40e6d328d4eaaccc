"""Hopper's matmul of two fp8 matrices. `matmul.py` is its portable twin.

After every 128 steps along K, the tensor cores must stop while their product is scaled and added to the sum. Nothing
hides that pause, so it must be short: each step's scales are fetched during the step before.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.launch import rows_per_scale
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue, locate
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.scales import DEPTH, scale_rows, scales_of


@triton.jit(do_not_specialize=["M"])
def matmul_fp8_kernel(
    x, x_scales, weight, weight_scales, residual, out, M, scale,
    N: tl.constexpr, K: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    STEPS: tl.constexpr = (K + DEPTH - 1) // DEPTH
    i, j = locate(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N))
    m, n = i * BLOCK_M, j * BLOCK_N
    x_scale_rows = scale_rows(x_scales, 0, tl.minimum(m + tl.arange(0, BLOCK_M), M - 1))
    w_scale_row = scale_rows(weight_scales, 0, n)  # the tile lies within one block of the weight's rows

    wait_for_inputs(OVERLAP)
    both_scales = tl.load(x_scale_rows) * tl.load(w_scale_row)
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for step in range(STEPS):
        ahead = tl.minimum(step + 1, STEPS - 1)
        x_scale, w_scale = tl.load(x_scale_rows + ahead), tl.load(w_scale_row + ahead)
        acc += tl.dot(x.load([m, step * DEPTH]), weight.load([n, step * DEPTH]).T) * both_scales[:, None]
        both_scales = x_scale * w_scale

    acc *= scale
    if residual is not None:
        acc += residual.load([m, n])
    out.store([m, n], acc.to(out.dtype))


def matmul_fp8(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue, x_scales: Tensor, scales: Tensor) -> None:
    """x [M, K] -> out [M, N]"""
    (M, K), N, tile = x.shape, len(weight), tables.FP8_TMA_TILE
    m, n = tile.m, min(tile.n, rows_per_scale(weight, scales))
    describe = TensorDescriptor.from_tensor
    residual = None if epilogue.residual is None else describe(epilogue.residual, [m, n])
    matmul_fp8_kernel[(triton.cdiv(M, m) * triton.cdiv(N, n),)](
        describe(x, [m, tile.k]), scales_of(x, x_scales), describe(weight, [n, tile.k]), scales_of(weight, scales),
        residual, describe(out, [m, n]), M, epilogue.scale,
        N=N, K=K, BLOCK_M=m, BLOCK_N=n, num_warps=tile.warps, num_stages=tile.stages, **overlap(x),
    )  # fmt: skip
