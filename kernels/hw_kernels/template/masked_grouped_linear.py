"""Grouped GEMM in the masked layout: every expert has `room` rows, and expert e uses only its first counts[e] rows.

No shape depends on the routing, so the grid can cover all the rows, and one CUDA graph works for every step. A program
whose tile starts past its expert's count returns at once. So unused rows cost the start of a program, but no memory
traffic and no arithmetic. Unused rows may hold any value, in x and in the output.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check masked_grouped_linear`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def masked_grouped_linear_kernel(
    x_ptr, weight_ptr, counts_ptr, out_ptr,
    x_strides, weight_strides, room, N, K,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, j, expert) owns one [BLOCK_M, BLOCK_N] tile of that expert's output, and may `return` early. The
    # count says which rows to compute, but `room` says where the next expert's rows begin.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def masked_grouped_linear(x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
    """x [experts, room, K], weight [experts, N, K], counts [experts] -> [experts, room, N]"""
    (experts, room, K), N = x.shape, weight.shape[1]
    out = x.new_empty(experts, room, N)
    grid = lambda meta: (triton.cdiv(room, meta["BLOCK_M"]), triton.cdiv(N, meta["BLOCK_N"]), experts)
    block = tiles(x, BLOCK_M=(room, 64), BLOCK_N=(N, 128), BLOCK_K=(K, 128 // x.itemsize))
    masked_grouped_linear_kernel[grid](x, weight, counts, out, x.stride(), weight.stride(), room, N, K, **block)
    return out
