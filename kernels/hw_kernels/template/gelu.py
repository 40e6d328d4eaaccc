"""GELU: x · Φ(x), where Φ(x) = (1 + erf(x / √2)) / 2 is the normal distribution function.

Each output depends on only one input, so the tensor is treated as one long vector, cut into blocks. Each element is
read once and written once, so memory bandwidth is the limit.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check gelu`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def gelu_kernel(x_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK neighbouring elements. The last block is not full, and `tl.erf` needs fp32.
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
