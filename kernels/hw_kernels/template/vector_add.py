"""Vector add: out[i] = x[i] + y[i].

The additions are independent, so the vectors are cut into blocks, and each program takes one block. Every addition
reads two elements and writes one, so memory bandwidth is the limit.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check vector_add`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def vector_add_kernel(x_ptr, y_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK neighbouring elements. The last block may not be full.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    block = tiles(x, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    vector_add_kernel[grid](x, y, out, count, **block)
    return out
