"""Rotary position embedding: rotate each pair of channels (a, b) by its angle.

    a' = a · cos − b · sin        b' = b · cos + a · sin

Pair i is channels (2i, 2i + 1) if interleaved, and (i, i + pairs) if not. Channels past the last pair are copied.
All the heads of a token rotate by the same angles, so one program handles all of them.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check rope`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit
def rope_kernel(
    x_ptr, cos_ptr, sin_ptr, out_ptr,
    x_strides, cos_strides, sin_strides, heads, width, pairs,
    INTERLEAVED: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # TODO: program (token, sequence) owns a [heads, width] tile. For each channel, work out which pair it is in,
    # whether it is the a or the b of that pair, and where the pair's other channel is. The output is contiguous.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def rope(x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """x [batch, tokens, heads, width], cos and sin [batch, tokens, pairs] -> x's shape"""
    batch, tokens, heads, width = x.shape
    out = x.new_empty(x.shape)
    rope_kernel[(tokens, batch)](
        x, cos, sin, out,
        x.stride(), cos.stride(), sin.stride(), heads, width, cos.shape[-1],
        INTERLEAVED=interleaved, BLOCK_H=triton.next_power_of_2(heads), BLOCK_D=block_for(width),
    )  # fmt: skip
    return out
