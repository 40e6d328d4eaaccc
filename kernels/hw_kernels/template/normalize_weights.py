"""Make each token's routing weights sum to one, and return what they were divided by.

A token has only a few slots, too few to be worth a program. So here a lane owns a token, and walks along its slots.
That also fixes the order of the additions, which `tl.sum` leaves open, and so the last bit of the sum. It starts from
1e-20, so that a token whose weights are all zero keeps them.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check normalize_weights`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit(do_not_specialize=["tokens"])
def normalize_weights_kernel(weights_ptr, denominator_ptr, out_ptr, row_stride, tokens, slots, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK tokens. Go over the slots twice: once to add, and once to divide.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def normalize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """fp32 weights [tokens, slots] -> the denominators [tokens], and weights [tokens, slots]"""
    tokens, slots = weights.shape
    denominator, out = weights.new_empty(tokens), weights.new_empty(tokens, slots)
    grid = lambda meta: (triton.cdiv(tokens, meta["BLOCK"]),)
    block = tiles(weights, BLOCK=(tokens, 128))
    normalize_weights_kernel[grid](weights, denominator, out, weights.stride(0), tokens, slots, **block)
    return denominator, out
