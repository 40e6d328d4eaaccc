"""Grouped GEMM: multiply the counts[e] rows that begin at row starts[e] by expert e's matrix.

The counts are on the device, and the host would have to wait to read them. So the grid cannot depend on the counts.
Each program loads its own count, and an expert with no tokens reads none of its weights. Rows that belong to no group
may hold any value, in x and in the output.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check grouped_linear`. If you are stuck, add --hint or --debug.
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
    # TODO: program (j, expert) owns BLOCK_N columns of all the rows of that expert. Put a loop over those rows around
    # your matmul. Do not write past the expert's last row: the next row may belong to another expert.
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
