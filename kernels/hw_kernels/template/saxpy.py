"""SAXPY: out[i] = a · x[i] + y[i].

The name is from the BLAS library: single-precision a times x plus y. It is vector add with a number among its
arguments. PyTorch's `a * x + y` is two kernels, which move five vectors between them; this one moves three.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check saxpy`; --hint and --debug help.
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
