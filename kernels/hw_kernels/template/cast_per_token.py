"""Cast to fp8, with one scale for each group of a token's channels.

    top = max(max |x|, 1e-4)        values = x · (448 / top)        scale = top / 448

The largest e4m3 value is 448. So a group is multiplied until its largest element just fits, and the scale undoes this
multiplication. The result must match the reference bit for bit, so every rounding matters. Each element costs two bytes
read and one byte written. Memory bandwidth is the limit, if the slow, exact division is done per group and not per
element.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check cast_per_token`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.rounding import to_fp8


@triton.jit
def scale_and_stretch(top, ROUND_SCALE: tl.constexpr):
    """From a group's largest magnitude (fp32), return the scale to store and the factor to multiply elements by."""
    # TODO: `/` is approximate on a GPU, and `tl.div_rn` is exact. With ROUND_SCALE, round the scale up to a power of
    # two, and use 1 / scale as the factor.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def cast_per_token_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H, groups,
    GROUP: tl.constexpr, ROUND_SCALE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: program i × groups + j owns group j of BLOCK_T rows. BLOCK_H is at least GROUP, and the last group of a row
    # may be shorter. `to_fp8` does the rounding.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def cast_per_token(x: Tensor, group: int = 128, round_scale: bool = False) -> tuple[Tensor, Tensor]:
    """x [T, H] -> fp8 values [T, H], fp32 scales [T, groups]"""
    (T, H), groups = x.shape, triton.cdiv(x.shape[1], group)
    values, scales = x.new_empty(T, H, dtype=torch.float8_e4m3fn), x.new_empty(T, groups, dtype=torch.float32)
    grid = lambda meta: (triton.cdiv(T, meta["BLOCK_T"]) * groups,)
    lanes = block_for(group)
    block = tiles(x, BLOCK_T=(min(T, 2**18 // lanes), triton.cdiv(4096, lanes)))  # the wider a group, the fewer rows
    cast_per_token_kernel[grid](
        x, values, scales, x.stride(0), T, H, groups, group, round_scale, BLOCK_H=lanes, **block
    )
    return values, scales
