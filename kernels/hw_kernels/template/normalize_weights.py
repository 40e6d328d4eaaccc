"""Make each token's routing weights sum to one, and also return the denominators.

A token has too few slots to keep a whole program busy. So here one lane owns one token, and loops over its slots. The
loop also sets the order of the additions, which decides the last bit of the sum; `tl.sum` promises no order. The sum
starts from 1e-20, so if all of a token's weights are zero, they stay zero.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check normalize_weights`. If you are stuck, add --hint or --debug.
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
