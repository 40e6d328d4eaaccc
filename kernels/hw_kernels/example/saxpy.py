"""SAXPY: out[i] = a · x[i] + y[i].

The name is from the BLAS library: single-precision a times x plus y. SAXPY is vector add with one scalar argument.
PyTorch's `a * x + y` runs two kernels, which read or write five vectors in total. This kernel reads or writes three.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def saxpy_kernel(x_ptr, y_ptr, out_ptr, a, count, BLOCK: tl.constexpr):
    # SOLUTION: one program owns BLOCK neighbouring elements. `a` is a number, so it needs no load. Work in fp32.
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    x = tl.load(x_ptr + offsets, mask=inside).to(tl.float32)
    y = tl.load(y_ptr + offsets, mask=inside).to(tl.float32)
    tl.store(out_ptr + offsets, a * x + y, mask=inside)
    # END SOLUTION


@launcher
def saxpy(x: Tensor, y: Tensor, a: float) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    block = tiles(x, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    saxpy_kernel[grid](x, y, out, a, count, **block)
    return out
