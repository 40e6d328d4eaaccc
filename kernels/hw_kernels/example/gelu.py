"""GELU: x · Φ(x), where Φ(x) = (1 + erf(x / √2)) / 2 is the normal distribution function.

Each output depends on only one input, so the tensor is treated as one long vector, cut into blocks. Each element is
read once and written once, so memory bandwidth is the limit.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def gelu_kernel(x_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # SOLUTION: one program owns BLOCK neighbouring elements. The last block is not full, and `tl.erf` needs fp32.
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    x = tl.load(x_ptr + offsets, mask=inside, other=0.0).to(tl.float32)
    y = x * 0.5 * (1 + tl.erf(x * 0.7071067811865476))
    tl.store(out_ptr + offsets, y, mask=inside)
    # END SOLUTION


@launcher
def gelu(x: Tensor) -> Tensor:
    """x [...] -> [...]"""
    x = x.contiguous()
    out = torch.empty_like(x)
    count = x.numel()
    grid = lambda meta: (triton.cdiv(count, meta["BLOCK"]),)
    gelu_kernel[grid](x, out, count, **tiles(x, BLOCK=(count, 1024)))
    return out
