"""Rotary position embedding: rotate each pair of channels (a, b) by its angle.

    a' = a · cos − b · sin        b' = b · cos + a · sin

Pair i is channels (2i, 2i + 1) if interleaved, and (i, i + pairs) if not. Channels past the last pair are copied.
All the heads of a token rotate by the same angles, so one program handles all of them.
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
    # SOLUTION: program (token, sequence) owns a [heads, width] tile. For each channel, work out which pair it is in,
    # whether it is the a or the b of that pair, and where the pair's other channel is. The output is contiguous.
    token, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    head, d = tl.arange(0, BLOCK_H)[:, None].to(tl.int64), tl.arange(0, BLOCK_D)[None, :]
    if INTERLEAVED:
        pair, is_a = d // 2, d % 2 == 0
        partner = tl.where(is_a, d + 1, d - 1)
    else:
        pair, is_a = d % pairs, d < pairs
        partner = tl.where(is_a, d + pairs, d - pairs)

    turns = d < 2 * pairs
    cos = tl.load(cos_ptr + sequence * cos_strides[0] + token * cos_strides[1] + pair, mask=turns, other=1.0)
    sin = tl.load(sin_ptr + sequence * sin_strides[0] + token * sin_strides[1] + pair, mask=turns, other=0.0)
    x_ptrs = x_ptr + sequence * x_strides[0] + token * x_strides[1] + head * x_strides[2]
    inside = (head < heads) & (d < width)
    x = tl.load(x_ptrs + d, mask=inside, other=0.0).to(tl.float32)
    other = tl.load(x_ptrs + partner, mask=inside & turns, other=0.0).to(tl.float32)
    y = x * cos + tl.where(is_a, -other, other) * sin
    tl.store(out_ptr + ((sequence * tl.num_programs(0) + token) * heads + head) * width + d, y, mask=inside)
    # END SOLUTION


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
