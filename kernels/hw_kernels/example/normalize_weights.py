"""Make each token's routing weights sum to one, and also return the denominators.

A token has too few slots to keep a whole program busy. So here one lane owns one token, and loops over its slots. The
loop also sets the order of the additions, which decides the last bit of the sum; `tl.sum` promises no order. The sum
starts from 1e-20, so if all of a token's weights are zero, they stay zero.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit(do_not_specialize=["tokens"])
def normalize_weights_kernel(weights_ptr, denominator_ptr, out_ptr, row_stride, tokens, slots, BLOCK: tl.constexpr):
    # SOLUTION: one program owns BLOCK tokens. Go over the slots twice: once to add, and once to divide.
    token = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = token < tokens
    row_ptrs = weights_ptr + token * row_stride
    denominator = tl.full([BLOCK], 1e-20, tl.float32)
    for slot in range(slots):
        denominator += tl.load(row_ptrs + slot, mask=inside, other=0.0)
    tl.store(denominator_ptr + token, denominator, mask=inside)
    for slot in range(slots):
        weight = tl.load(row_ptrs + slot, mask=inside, other=0.0)
        tl.store(out_ptr + token * slots + slot, weight / denominator, mask=inside)
    # END SOLUTION


@launcher
def normalize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """fp32 weights [tokens, slots] -> the denominators [tokens], and weights [tokens, slots]"""
    tokens, slots = weights.shape
    denominator, out = weights.new_empty(tokens), weights.new_empty(tokens, slots)
    grid = lambda meta: (triton.cdiv(tokens, meta["BLOCK"]),)
    block = tiles(weights, BLOCK=(tokens, 128))
    normalize_weights_kernel[grid](weights, denominator, out, weights.stride(0), tokens, slots, **block)
    return denominator, out
