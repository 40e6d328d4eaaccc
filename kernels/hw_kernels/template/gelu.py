"""GELU: x · Φ(x), where Φ(x) = (1 + erf(x / √2)) / 2 is the normal distribution function.

No element needs another, so the tensor is one long line, cut into blocks. Each element is read once and written
once, and memory bandwidth is the limit.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check gelu`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def gelu_kernel(x_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK neighbouring elements. The last block is not full, and `tl.erf` wants fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def gelu(x: Tensor) -> Tensor:
    """x [...] -> [...]"""
    x = x.contiguous()
    out = torch.empty_like(x)
    count = x.numel()
    grid = lambda meta: (triton.cdiv(count, meta["BLOCK"]),)
    gelu_kernel[grid](x, out, count, **tiles(x, BLOCK=(count, 1024)))
    return out
