"""Attention for one new token: a single query against a cache of keys and values.

With one query there is nothing for `tl.dot` to reuse: each cached element is read, used once and dropped, and memory
bandwidth is the limit. The keys come a tile at a time, so the softmax is online: it subtracts the maximum so far,
and when a later tile raises that, all that has been summed is shrunk by exp(old maximum − new maximum).

The lengths stay on the device, so the same launch serves every step. Past its length the cache may hold anything,
NaN included; a length of 0 gives zeros.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check decode_attention`; --hint and --debug help.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit
def decode_attention_kernel(
    q_ptr, keys_ptr, values_ptr, lengths_ptr, out_ptr,
    q_strides, k_strides, v_strides, heads, group, D, scale,
    BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # TODO: program (head, sequence) owns one query, and reads key head `head // group`. Load the length, and run the
    # online softmax that far. Zero times NaN is NaN, so mask the loads and not only the scores.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def decode_attention(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    """q [batch, heads, D], keys and values [batch, capacity, kv_heads, D], lengths [batch] -> [batch, heads, D]"""
    (batch, heads, D), (_, capacity, kv_heads, _) = q.shape, keys.shape
    out = q.new_empty(q.shape)
    decode_attention_kernel[(heads, batch)](
        q, keys, values, lengths, out,
        q.stride(), keys.stride(), values.stride(), heads, heads // kv_heads, D, scale,
        BLOCK_D=block_for(D), **tiles(q, BLOCK_N=(capacity, 64)),
    )  # fmt: skip
    return out
