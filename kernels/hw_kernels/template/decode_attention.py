"""Attention for one new token: a single query against a cache of keys and values.

With one query, `tl.dot` has nothing to reuse. Each cached element is read and used only once, so memory bandwidth is
the limit. The keys are loaded one tile at a time, so this is an online softmax: it subtracts the maximum so far. When a
later tile raises the maximum, the sums so far are multiplied by exp(old maximum − new maximum).

The lengths stay on the device, so the same launch works for every step. Past a sequence's length, the cache may hold
any value, including NaN. A length of 0 gives zeros.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check decode_attention`. If you are stuck, add --hint or --debug.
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
    # online softmax over that many keys. Zero times NaN is NaN, so mask the loads and not only the scores.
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
