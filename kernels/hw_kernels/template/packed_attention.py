"""Causal flash attention for the new tokens of several sequences, which are packed into q with no padding.

Sequence b owns the rows starts[b] to starts[b + 1] − 1 of q, and may own none. It has lengths[b] tokens in the paged
cache: first its cached prefix, and then its new tokens. So its last query has the position lengths[b] − 1. A query sees
the keys up to and including its own position.

Token t of sequence b is in page block_table[b, t // page_size], at row t % page_size. Unused rows and unused entries of
the table may hold any value, including NaN. Query head h reads key head h // group.

The starts and the lengths stay on the device, so a CUDA graph can replay the launch. The launcher therefore does not
know which sequence is long. It gives each sequence enough programs for all of q, and most of them return at once.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check packed_attention`. If you are stuck, add --hint or --debug.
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
    # TODO: program (i, head, sequence) owns the i-th block of BLOCK_M queries of that sequence, and may `return` if
    # there is no such block. A query has a row in q and a position in its sequence. The causal mask needs the position.
    raise NotImplementedError("TODO: put your code in place of this line")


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
