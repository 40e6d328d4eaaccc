"""RoPE's backward pass: rotate each pair of gradients (da', db') back by its angle.

    da = da' · cos + db' · sin        db = db' · cos − da' · sin

Pair i is channels (2i, 2i + 1) if interleaved, and (i, i + pairs) if not. Channels past the last pair are copied. The
gradient does not depend on x, so the forward pass does not have to save x.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit
def rope_backward_kernel(
    dy_ptr, cos_ptr, sin_ptr, dx_ptr,
    dy_strides, cos_strides, sin_strides, heads, width, pairs,
    INTERLEAVED: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (token, sequence) owns a [heads, width] tile. Start from your `rope` kernel, and compare its
    # formulas with the two formulas above.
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
    dy_ptrs = dy_ptr + sequence * dy_strides[0] + token * dy_strides[1] + head * dy_strides[2]
    inside = (head < heads) & (d < width)
    dy = tl.load(dy_ptrs + d, mask=inside, other=0.0).to(tl.float32)
    other = tl.load(dy_ptrs + partner, mask=inside & turns, other=0.0).to(tl.float32)
    dx = dy * cos + tl.where(is_a, other, -other) * sin
    tl.store(dx_ptr + ((sequence * tl.num_programs(0) + token) * heads + head) * width + d, dx, mask=inside)
    # END SOLUTION


@launcher
def rope_backward(dy: Tensor, cos: Tensor, sin: Tensor, interleaved: bool = False) -> Tensor:
    """dy [batch, tokens, heads, width], cos and sin [batch, tokens, pairs] -> dx, in dy's shape"""
    batch, tokens, heads, width = dy.shape
    dx = dy.new_empty(dy.shape)
    rope_backward_kernel[(tokens, batch)](
        dy, cos, sin, dx,
        dy.stride(), cos.stride(), sin.stride(), heads, width, cos.shape[-1],
        INTERLEAVED=interleaved, BLOCK_H=triton.next_power_of_2(heads), BLOCK_D=block_for(width),
    )  # fmt: skip
    return dx
