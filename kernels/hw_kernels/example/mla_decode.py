"""MLA decode: every head attends to the same cached rows, found through a block table.

A row is [latent | rotary]. The whole row is the key, and its latent part is also the value, so one load is enough for
both matmuls. All heads share the same keys, so the heads can be the rows of a `tl.dot`, even with only one token.

Query i sees the keys j ≤ i + length − queries. The op also returns log Σ exp(score), which is needed to merge results
over different keys. A query that sees no key gets an output of zeros and a log-sum-exp of +inf. Unused pages and unused
table entries may hold any value.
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
    # SOLUTION: program (i, query, sequence) owns BLOCK_H heads. Write flash attention, but look up each key's page
    # first. DeepSeek's row width, 512 + 64, is not a power of two. So load the two parts of a row separately, and add
    # their scores.
    query, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    head = tl.program_id(0).to(tl.int64) * BLOCK_H + tl.arange(0, BLOCK_H)
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    q_ptrs = q_ptr + sequence * q_strides[0] + query * q_strides[1] + head[:, None] * q_strides[2]
    q_latent = tl.load(q_ptrs + c, mask=(head[:, None] < heads) & (c < latent), other=0.0)
    q_rotary = tl.load(q_ptrs + latent + r, mask=(head[:, None] < heads) & (r < rotary), other=0.0)
    end = tl.load(lengths_ptr + sequence) - queries + query + 1

    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    for start in range(0, end, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        seen = n < end
        page = tl.load(table_ptr + sequence * table_stride + n // page_size, mask=seen, other=0).to(tl.int64)
        row_ptrs = (cache_ptr + page * cache_strides[0] + n % page_size * cache_strides[1])[:, None]
        k_latent = tl.load(row_ptrs + c, mask=seen[:, None] & (c < latent), other=0.0)
        k_rotary = tl.load(row_ptrs + latent + r, mask=seen[:, None] & (r < rotary), other=0.0)
        scores = tl.dot(q_latent, tl.trans(k_latent)) + tl.dot(q_rotary, tl.trans(k_rotary))
        scores = tl.where(seen[None, :], scores * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = tl.dot(p.to(k_latent.dtype), k_latent, acc * shrink[:, None])
        top = new_top

    out_ptrs = out_ptr + ((sequence * queries + query) * heads + head[:, None]) * latent + c
    tl.store(out_ptrs, acc / tl.where(total == 0, 1.0, total)[:, None], mask=(head[:, None] < heads) & (c < latent))
    lse = tl.where(total == 0, float("inf"), top + tl.log(total))
    tl.store(lse_ptr + (sequence * heads + head) * queries + query, lse, mask=head < heads)
    # END SOLUTION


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
