"""Grouped GEMM in the masked layout: every expert has the same room, and fills its first counts[e] rows.

No shape depends on the routing, so the grid can cover all the room, and one CUDA graph serves every step. A program
that finds its tile past its expert's count leaves at once: the room that is not used costs a launch slot, but no bytes
and no arithmetic. Unused rows may hold anything, in x and in the output.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check masked_grouped_linear`; --hint and --debug help.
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
    # count says which rows to work on, but `room` says where the next expert's begin.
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
