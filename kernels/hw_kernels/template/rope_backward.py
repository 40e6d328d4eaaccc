"""RoPE's backward pass: rotate each pair of gradients (da', db') back by its angle.

    da = da' · cos + db' · sin        db = db' · cos − da' · sin

Pair i is channels (2i, 2i + 1) if interleaved, and (i, i + pairs) if not. Channels past the last pair are copied. The
gradient does not depend on x, so the forward pass does not have to save x.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check rope_backward`. If you are stuck, add --hint or --debug.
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
    # TODO: program (token, sequence) owns a [heads, width] tile. Start from your `rope` kernel, and compare its
    # formulas with the two formulas above.
    raise NotImplementedError("TODO: put your code in place of this line")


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
