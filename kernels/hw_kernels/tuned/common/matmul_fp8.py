"""The matmul of two fp8 matrices on Hopper GPUs, such as the H100. Other cards use `matmul.py`.

After every 128 steps along K, the tensor cores must stop while their product is scaled and added to the sum. No other
work hides that pause, so the pause must be short: each step's scales are loaded during the step before. A wide tile
loads the fewest bytes per FLOP, but there are not enough registers for both its sum and a whole product. So the kernel
multiplies one half of the tile at a time.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.launch import rows_per_scale
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue, locate
from hw_kernels.tuned.common.matmul_fp8_large import large_fp8, suits
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.scales import DEPTH, scale_rows, scales_of


@triton.jit(do_not_specialize=["M"])
def matmul_fp8_kernel(
    x, x_scales, weight, weight_scales, residual, out, M, scale,
    N: tl.constexpr, K: tl.constexpr, BLOCK_M: tl.constexpr, HALF: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    STEPS: tl.constexpr = (K + DEPTH - 1) // DEPTH
    i, j = locate(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, 2 * HALF))
    m, n = i * BLOCK_M, j * 2 * HALF
    x_scale_rows = scale_rows(x_scales, 0, tl.minimum(m + tl.arange(0, BLOCK_M), M - 1))
    # Each half lies within one block of the weight's rows.
    left_scales, right_scales = (
        scale_rows(weight_scales, 0, n),
        scale_rows(weight_scales, 0, tl.minimum(n + HALF, N - 1)),
    )

    wait_for_inputs(OVERLAP)
    x_scale, left_scale, right_scale = tl.load(x_scale_rows), tl.load(left_scales), tl.load(right_scales)
    left, right = tl.zeros([BLOCK_M, HALF], tl.float32), tl.zeros([BLOCK_M, HALF], tl.float32)
    for step in range(STEPS):
        x_scale *= scale  # nearly free here; after the loop, this multiply makes the sums spill
        left_factor, right_factor = (x_scale * left_scale)[:, None], (x_scale * right_scale)[:, None]
        ahead = tl.minimum(step + 1, STEPS - 1)
        x_scale = tl.load(x_scale_rows + ahead)
        left_scale, right_scale = tl.load(left_scales + ahead), tl.load(right_scales + ahead)
        rows = x.load([m, step * DEPTH])
        left += tl.dot(rows, weight.load([n, step * DEPTH]).T) * left_factor
        right += tl.dot(rows, weight.load([n + HALF, step * DEPTH]).T) * right_factor

    for half in tl.static_range(2):
        y = (left, right)[half]
        if residual is not None:
            y += residual.load([m, n + half * HALF])
        out.store([m, n + half * HALF], y.to(out.dtype))


def matmul_fp8(x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue, x_scales: Tensor, scales: Tensor) -> None:
    """x [M, K] -> out [M, N]"""
    (M, K), N = x.shape, len(weight)
    if M >= tables.MANY_ROWS and suits(x, weight, scales, out.dtype):
        large_fp8(x, x_scales, weight, scales, out, residual=epilogue.residual, scale=epilogue.scale)
        return
    tile = tables.fp8_tma_tile(M)
    m, half = tile.m, min(tile.n // 2, rows_per_scale(weight, scales))
    describe = TensorDescriptor.from_tensor
    residual = None if epilogue.residual is None else describe(epilogue.residual, [m, half])
    matmul_fp8_kernel[(triton.cdiv(M, m) * triton.cdiv(N, 2 * half),)](
        describe(x, [m, tile.k]), scales_of(x, x_scales), describe(weight, [half, tile.k]), scales_of(weight, scales),
        residual, describe(out, [m, half]), M, epilogue.scale,
        N=N, K=K, BLOCK_M=m, HALF=half, num_warps=tile.warps, num_stages=tile.stages, **overlap(x),
    )  # fmt: skip
