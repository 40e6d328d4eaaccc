"""SwiGLU, and a cast to fp8 while its result is still in registers.

With two kernels, an output element costs 4 + 2 bytes of memory traffic and then 2 + 1. With one fused kernel it costs 4
+ 1 bytes, and is never rounded to 16 bits. Between an expert's two matmuls, this kernel can also multiply by the
routing weight. A row whose expert is −1 is padding: its input may hold any value, and its output is zeros.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check swiglu_cast`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.rounding import to_fp8


@triton.jit
def swiglu_cast_kernel(
    x_ptr, weights_ptr, experts_ptr, values_ptr, scales_ptr, x_stride, T, H, groups, limit,
    GROUP: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: use the tiles of `cast_per_token`, and compute their values as in `swiglu`. Before the activation, clamp the
    # gate to at most `limit`, and `up` to ± `limit`. `limit`, `weights_ptr` and `experts_ptr` may each be None.
    # Remember that NaN × 0 is NaN, not 0.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def swiglu_cast(
    x: Tensor,
    group: int = 128,
    limit: float | None = None,
    weights: Tensor | None = None,
    experts: Tensor | None = None,
) -> tuple[Tensor, Tensor]:
    """x [T, 2 × H], fp32 weights [T], experts [T] -> fp8 values [T, H], fp32 scales [T, groups]"""
    T, H = len(x), x.shape[1] // 2
    groups, lanes = triton.cdiv(H, group), block_for(group)
    values, scales = x.new_empty(T, H, dtype=torch.float8_e4m3fn), x.new_empty(T, groups, dtype=torch.float32)
    grid = lambda meta: (triton.cdiv(T, meta["BLOCK_T"]) * groups,)
    block = tiles(x, BLOCK_T=(min(T, 2**18 // lanes), triton.cdiv(2048, lanes)))  # the wider a group, the fewer rows
    swiglu_cast_kernel[grid](
        x, weights, experts, values, scales, x.stride(0), T, H, groups, limit, group, BLOCK_H=lanes, **block
    )
    return values, scales
