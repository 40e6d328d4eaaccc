"""Grouped GEMM: counts[e] rows, from row starts[e] on, are multiplied by expert e's matrix.

The counts are on the device, and asking for them would stall the host. So the grid cannot depend on them: each
program finds out how much work it has, and an expert with no tokens reads none of its weights. Rows outside every
group may hold anything, in x and in the output.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check grouped_linear`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def grouped_linear_kernel(
    x_ptr, weight_ptr, starts_ptr, counts_ptr, out_ptr,
    x_stride, weight_strides, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (j, expert) owns BLOCK_N columns of all that expert's rows. Put a loop over those rows around your
    # matmul. The row after an expert's last belongs to someone else.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def grouped_linear(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """x [rows, K], weight [experts, N, K], starts and counts [experts] -> [rows, N]"""
    rows, (experts, N, K) = len(x), weight.shape
    out = x.new_empty(rows, N)
    grid = lambda meta: (triton.cdiv(N, meta["BLOCK_N"]), experts)
    block = tiles(x, BLOCK_M=(rows // experts, 32), BLOCK_N=(N, 64), BLOCK_K=(K, 64))
    grouped_linear_kernel[grid](x, weight, starts, counts, out, x.stride(0), weight.stride(), N, K, **block)
    return out
