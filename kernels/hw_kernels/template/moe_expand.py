"""Copy each token to the rows of its experts.

A token is read once, and written once for each slot. A position of −1 marks a dropped slot. Output rows that no slot
points to need not be written.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check moe_expand`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def moe_expand_kernel(x_ptr, positions_ptr, out_ptr, x_stride, slots, width, BLOCK: tl.constexpr):
    # TODO: program (token, j) loads block j of its token, and loops over that token's slots.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def moe_expand(x: Tensor, positions: Tensor) -> Tensor:
    """x [tokens, width], positions [tokens, slots] -> [tokens × slots, width]"""
    (tokens, slots), width = positions.shape, x.shape[1]
    out = x.new_empty(tokens * slots, width)
    grid = lambda meta: (tokens, triton.cdiv(width, meta["BLOCK"]))
    block = tiles(x, BLOCK=(width, 1024))
    moe_expand_kernel[grid](x, positions.contiguous(), out, x.stride(0), slots, width, **block)
    return out
