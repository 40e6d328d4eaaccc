"""SAXPY: out[i] = a · x[i] + y[i].

The name is from the BLAS library: single-precision a times x plus y. SAXPY is vector add with one scalar argument.
PyTorch's `a * x + y` runs two kernels, which read or write five vectors in total. This kernel reads or writes three.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check saxpy`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def saxpy_kernel(x_ptr, y_ptr, out_ptr, a, count, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK neighbouring elements. `a` is a number, so it needs no load. Work in fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def saxpy(x: Tensor, y: Tensor, a: float) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    block = tiles(x, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    saxpy_kernel[grid](x, y, out, a, count, **block)
    return out
