"""Copy each token to the rows of its experts.

A token is read once, and written once for each slot. A position of −1 marks a dropped slot. Output rows that no slot
points to need not be written.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def moe_expand_kernel(x_ptr, positions_ptr, out_ptr, x_stride, slots, width, BLOCK: tl.constexpr):
    # SOLUTION: program (token, j) loads block j of its token, and loops over that token's slots.
    token = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    x = tl.load(x_ptr + token * x_stride + columns, mask=inside, other=0.0)
    for slot in range(slots):
        row = tl.load(positions_ptr + token * slots + slot).to(tl.int64)
        tl.store(out_ptr + row * width + columns, x, mask=inside & (row >= 0))
    # END SOLUTION


@launcher
def moe_expand(x: Tensor, positions: Tensor) -> Tensor:
    """x [tokens, width], positions [tokens, slots] -> [tokens × slots, width]"""
    (tokens, slots), width = positions.shape, x.shape[1]
    out = x.new_empty(tokens * slots, width)
    grid = lambda meta: (tokens, triton.cdiv(width, meta["BLOCK"]))
    block = tiles(x, BLOCK=(width, 1024))
    moe_expand_kernel[grid](x, positions.contiguous(), out, x.stride(0), slots, width, **block)
    return out
