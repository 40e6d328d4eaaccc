"""Cast to fp8, with one scale for each group of a token's channels.

    top = max(max |x|, 1e-4)        values = x · (448 / top)        scale = top / 448

e4m3 ends at 448, so a group is stretched until its largest element just fits, and the scale undoes that. The result
must match the reference bit for bit, so every rounding counts. Two bytes are read and one is written, so memory
bandwidth is the limit, as long as the slow, exact division is done for a group and not for an element.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check cast_per_token`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.rounding import to_fp8


@triton.jit
def scale_and_stretch(top, ROUND_SCALE: tl.constexpr):
    """The largest magnitude in a group, in fp32 -> the scale to store, and the factor that its elements get."""
    # TODO: `/` is approximate on a GPU, and `tl.div_rn` is exact. With ROUND_SCALE, raise the scale to a power of two,
    # and stretch by its reciprocal.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def cast_per_token_kernel(
    x_ptr, values_ptr, scales_ptr, x_stride, T, H, groups,
    GROUP: tl.constexpr, ROUND_SCALE: tl.constexpr, BLOCK_T: tl.constexpr, BLOCK_H: tl.constexpr,
):  # fmt: skip
    # TODO: program i × groups + j owns group j of BLOCK_T rows. BLOCK_H is at least GROUP, and a row's last group may
    # be cut short. `to_fp8` does the rounding.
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
