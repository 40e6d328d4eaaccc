"""MLA decode: every head attends to the same cached rows, found through a block table.

A row is [latent | rotary]. The whole row is the key, and its latent part is also the value, so one load is enough for
both matmuls. All heads share the same keys, so the heads can be the rows of a `tl.dot`, even with only one token.

Query i sees the keys j ≤ i + length − queries. The op also returns log Σ exp(score), which is needed to merge results
over different keys. A query that sees no key gets an output of zeros and a log-sum-exp of +inf. Unused pages and unused
table entries may hold any value.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check mla_decode`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, rows_that_fit, tiles


@triton.jit
def mla_decode_kernel(
    q_ptr, cache_ptr, table_ptr, lengths_ptr, out_ptr, lse_ptr,
    q_strides, cache_strides, table_stride, page_size, queries, heads, latent, rotary, scale,
    BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, query, sequence) owns BLOCK_H heads. Write flash attention, but look up each key's page first.
    # DeepSeek's row width, 512 + 64, is not a power of two. So load the two parts of a row separately, and add their
    # scores.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, width], cache [pages, page_size, width], block_table [batch, most_pages],
    lengths [batch] -> out [batch, queries, heads, latent_width], fp32 log-sum-exp [batch, heads, queries]
    """
    batch, queries, heads, width = q.shape
    page_size, rotary = cache.shape[1], width - latent_width
    capacity = block_table.shape[1] * page_size
    out = q.new_empty(batch, queries, heads, latent_width)
    lse = q.new_empty(batch, heads, queries, dtype=torch.float32)
    block_l, block_r = block_for(latent_width), block_for(rotary)
    rows = rows_that_fit(q, block_l + block_r)
    grid = lambda meta: (triton.cdiv(heads, meta["BLOCK_H"]), queries, batch)
    mla_decode_kernel[grid](
        q, cache, block_table, lengths, out, lse,
        q.stride(), cache.stride(), block_table.stride(0), page_size, queries, heads, latent_width, rotary, scale,
        BLOCK_L=block_l, BLOCK_R=block_r, num_stages=1,  # such wide rows leave no room for more stages
        **tiles(q, BLOCK_H=(heads, rows // 2), BLOCK_N=(capacity, rows)),
    )  # fmt: skip
    return out, lse
