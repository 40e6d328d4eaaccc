"""Vector add in Gluon: out[i] = x[i] + y[i].

This is the Triton kernel plus a layout, which says which thread holds each element of a block. Here a thread holds 16
neighbouring bytes, the most that one instruction loads, and a warp's 32 threads hold neighbouring pieces.
"""

import torch
import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

from hw_kernels.launch import launcher

WARPS = 4


@gluon.jit
def vector_add_kernel(x_ptr, y_ptr, out_ptr, count, BLOCK: gl.constexpr, LAYOUT: gl.constexpr):
    # SOLUTION: one program owns BLOCK neighbouring elements. Pass the layout to `gl.arange`; other values inherit it.
    offsets = gl.program_id(0).to(gl.int64) * BLOCK + gl.arange(0, BLOCK, LAYOUT)
    inside = offsets < count
    x = gl.load(x_ptr + offsets, mask=inside)
    y = gl.load(y_ptr + offsets, mask=inside)
    gl.store(out_ptr + offsets, x + y, mask=inside)
    # END SOLUTION


@launcher
def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    run = 16 // x.itemsize
    layout = gl.BlockedLayout(size_per_thread=[run], threads_per_warp=[32], warps_per_cta=[WARPS], order=[0])
    block = run * 32 * WARPS
    vector_add_kernel[(triton.cdiv(count, block),)](x, y, out, count, BLOCK=block, LAYOUT=layout, num_warps=WARPS)
    return out
