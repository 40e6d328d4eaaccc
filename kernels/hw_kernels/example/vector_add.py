"""Vector add: out[i] = x[i] + y[i].

The additions are independent, so the vectors are cut into blocks, and each program takes one block. Every addition
reads two elements and writes one, so memory bandwidth is the limit.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def vector_add_kernel(x_ptr, y_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # SOLUTION: one program owns BLOCK neighbouring elements. The last block may not be full.
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    x = tl.load(x_ptr + offsets, mask=inside)
    y = tl.load(y_ptr + offsets, mask=inside)
    tl.store(out_ptr + offsets, x + y, mask=inside)
    # END SOLUTION


@launcher
def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    block = tiles(x, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    vector_add_kernel[grid](x, y, out, count, **block)
    return out
