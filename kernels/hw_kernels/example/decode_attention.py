"""Attention for one new token: a single query against a cache of keys and values.

With one query, `tl.dot` has nothing to reuse. Each cached element is read and used only once, so memory bandwidth is
the limit. The keys are loaded one tile at a time, so this is an online softmax: it subtracts the maximum so far. When a
later tile raises the maximum, the sums so far are multiplied by exp(old maximum − new maximum).

The lengths stay on the device, so the same launch works for every step. Past a sequence's length, the cache may hold
any value, including NaN. A length of 0 gives zeros.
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
    # SOLUTION: program (head, sequence) owns one query, and reads key head `head // group`. Load the length, and run
    # the online softmax over that many keys. Zero times NaN is NaN, so mask the loads and not only the scores.
    head, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    keys_ptr += sequence * k_strides[0] + head // group * k_strides[2]
    values_ptr += sequence * v_strides[0] + head // group * v_strides[2]
    d = tl.arange(0, BLOCK_D)
    q = tl.load(q_ptr + sequence * q_strides[0] + head * q_strides[1] + d, mask=d < D, other=0.0).to(tl.float32)
    length = tl.load(lengths_ptr + sequence)

    top, total = -1e30, 0.0
    acc = tl.zeros([BLOCK_D], tl.float32)
    for start in range(0, length, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N).to(tl.int64)
        stored = (n[:, None] < length) & (d[None, :] < D)
        k = tl.load(keys_ptr + n[:, None] * k_strides[1] + d[None, :], mask=stored, other=0.0)
        v = tl.load(values_ptr + n[:, None] * v_strides[1] + d[None, :], mask=stored, other=0.0)
        scores = tl.where(n < length, tl.sum(q[None, :] * k, axis=1) * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top)
        total = total * shrink + tl.sum(p)
        acc = acc * shrink + tl.sum(p[:, None] * v, axis=0)
        top = new_top

    out = acc / tl.where(total == 0, 1.0, total)
    tl.store(out_ptr + (sequence * heads + head) * D + d, out, mask=d < D)
    # END SOLUTION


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
