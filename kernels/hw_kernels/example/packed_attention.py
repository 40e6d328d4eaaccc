"""Causal flash attention for the new tokens of several sequences, which are packed into q with no padding.

Sequence b owns the rows starts[b] to starts[b + 1] − 1 of q, and may own none. It has lengths[b] tokens in the paged
cache: first its cached prefix, and then its new tokens. So its last query has the position lengths[b] − 1. A query sees
the keys up to and including its own position.

Token t of sequence b is in page block_table[b, t // page_size], at row t % page_size. Unused rows and unused entries of
the table may hold any value, including NaN. Query head h reads key head h // group.

The starts and the lengths stay on the device, so a CUDA graph can replay the launch. The launcher therefore does not
know which sequence is long. It gives each sequence enough programs for all of q, and most of them return at once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit(do_not_specialize=["table_stride"])
def packed_attention_kernel(
    q_ptr, keys_ptr, values_ptr, table_ptr, starts_ptr, lengths_ptr, out_ptr,
    q_strides, k_strides, v_strides, table_stride, page_size, heads, group, D, Dv, scale,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, head, sequence) owns the i-th block of BLOCK_M queries of that sequence, and may `return` if
    # there is no such block. A query has a row in q and a position in its sequence. The causal mask needs the position.
    head, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    first = tl.load(starts_ptr + sequence) + tl.program_id(0) * BLOCK_M
    end, length = tl.load(starts_ptr + sequence + 1), tl.load(lengths_ptr + sequence)
    if first >= end:
        return

    keys_ptr += head // group * k_strides[2]
    values_ptr += head // group * v_strides[2]
    m = first + tl.arange(0, BLOCK_M)[:, None].to(tl.int64)
    d, dv = tl.arange(0, BLOCK_D)[None, :], tl.arange(0, BLOCK_DV)[None, :]
    q = tl.load(q_ptr + m * q_strides[0] + head * q_strides[1] + d, mask=(m < end) & (d < D), other=0.0)
    position = m + length - end
    keys = tl.minimum(length, first + BLOCK_M + length - end)  # no query of this block sees a later key

    top = tl.full([BLOCK_M], float("-inf"), tl.float32)  # every query sees key 0, so the first tile makes this finite
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_DV], tl.float32)
    for start in range(0, keys, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        page = tl.load(table_ptr + sequence * table_stride + n // page_size, mask=n < keys, other=0).to(tl.int64)
        k_ptrs = keys_ptr + page * k_strides[0] + n % page_size * k_strides[1]
        v_ptrs = values_ptr + page * v_strides[0] + n % page_size * v_strides[1]
        k = tl.load(k_ptrs[:, None] + d, mask=(n[:, None] < keys) & (d < D), other=0.0)
        v = tl.load(v_ptrs[:, None] + dv, mask=(n[:, None] < keys) & (dv < Dv), other=0.0)
        scores = tl.where(n[None, :] <= position, tl.dot(q, tl.trans(k)) * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
        top = new_top

    tl.store(out_ptr + (m * heads + head) * Dv + dv, acc / total[:, None], mask=(m < end) & (dv < Dv))
    # END SOLUTION


@launcher
def packed_attention(
    q: Tensor, keys: Tensor, values: Tensor, block_table: Tensor, starts: Tensor, lengths: Tensor, scale: float
) -> Tensor:
    """q [tokens, heads, D], keys and values [pages, page_size, kv_heads, D or Dv], block_table [sequences, most_pages],
    starts [sequences + 1], lengths [sequences] -> [tokens, heads, Dv]
    """
    (tokens, heads, D), (_, page_size, kv_heads, Dv) = q.shape, values.shape
    out = q.new_empty(tokens, heads, Dv)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    grid = lambda meta: (triton.cdiv(tokens, meta["BLOCK_M"]), heads, len(lengths))
    packed_attention_kernel[grid](
        q, keys, values, block_table, starts, lengths, out,
        q.stride(), keys.stride(), values.stride(), block_table.stride(0),
        page_size, heads, heads // kv_heads, D, Dv, scale,
        BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv),
        **tiles(q, BLOCK_M=(tokens, rows), BLOCK_N=(block_table.shape[1] * page_size, rows)),
    )  # fmt: skip
    return out
