"""MLA decode: every head attends to the same cached rows, found through a block table.

A row is [latent | rotary]. All of it is the key, and its latent part is also the value, so one load serves both
products. Because the heads share their keys, they can be the rows of a `tl.dot`, though there is only one token.

Query i sees keys j ≤ i + length − queries. It also returns log Σ exp(score), with which results over different
keys can be merged. A query that sees no key gives zeros and +inf. Unused pages and table entries may hold anything.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check mla_decode`; --hint and --debug help.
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
    # TODO: program (i, query, sequence) owns BLOCK_H heads. It is flash attention, with each key's page looked up
    # first. DeepSeek's 512 + 64 is no power of two, so load a row's two parts apart, and add their scores.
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
        BLOCK_L=block_l, BLOCK_R=block_r, num_stages=1,  # rows this wide leave no room
        **tiles(q, BLOCK_H=(heads, rows // 2), BLOCK_N=(capacity, rows)),
    )  # fmt: skip
    return out, lse
