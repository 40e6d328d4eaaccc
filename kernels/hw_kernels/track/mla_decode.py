"""MLA decode, with the keys split among programs, as in `decode_attention`.

All the heads share one tile, so without splits one sequence would have only one program.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, launcher, rows_that_fit, tiles


@triton.jit
def mla_split_kernel(
    q_ptr, cache_ptr, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, cache_strides, table_stride, queries, heads, latent, rotary, scale,
    PAGE: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    token = tl.program_id(0).to(tl.int64)
    sequence, query = token // queries, token % queries
    head = tl.program_id(1).to(tl.int64) * BLOCK_H + tl.arange(0, BLOCK_H)
    split, splits = tl.program_id(2), tl.num_programs(2)
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    q_ptrs = q_ptr + sequence * q_strides[0] + query * q_strides[1] + head[:, None] * q_strides[2]
    q_latent = tl.load(q_ptrs + c, mask=(head[:, None] < heads) & (c < latent), other=0.0)
    q_rotary = tl.load(q_ptrs + latent + r, mask=(head[:, None] < heads) & (r < rotary), other=0.0)
    end = tl.load(lengths_ptr + sequence) - queries + query + 1

    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    for start in range(split * BLOCK_N, end, splits * BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        seen = n < end
        page = tl.load(table_ptr + sequence * table_stride + n // PAGE, mask=seen, other=0).to(tl.int64)
        row_ptrs = (cache_ptr + page * cache_strides[0] + n % PAGE * cache_strides[1])[:, None]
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

    part = (token * heads + head) * splits + split  # a split without keys stores zeros and −inf
    out = acc / tl.where(total == 0, 1.0, total)[:, None]
    tl.store(parts_ptr + part[:, None] * latent + c, out, mask=(head[:, None] < heads) & (c < latent))
    tl.store(lse_ptr + part, top + tl.log(total), mask=head < heads)


@triton.jit
def mla_merge_kernel(
    parts_ptr, part_lse_ptr, out_ptr, lse_ptr, queries, heads, splits, latent,
    BLOCK_S: tl.constexpr, BLOCK_C: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """Program (token, head, j) merges block j of one head's channels."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    token, head, j = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.program_id(2)
    split, c = tl.arange(0, BLOCK_S)[:, None], j * BLOCK_C + tl.arange(0, BLOCK_C)
    part = (token * heads + head) * splits + split
    part_lse = tl.load(part_lse_ptr + part, mask=split < splits, other=float("-inf"))
    parts = tl.load(parts_ptr + part * latent + c[None, :], mask=(split < splits) & (c[None, :] < latent), other=0.0)

    top = tl.maximum(tl.max(part_lse), -1e30)  # −inf minus −inf would be NaN
    share = tl.exp(part_lse - top)
    total = tl.sum(share)
    out = tl.sum(share * parts, axis=0) / tl.where(total == 0, 1.0, total)
    tl.store(out_ptr + (token * heads + head) * latent + c, out, mask=c < latent)
    lse = tl.where(total == 0, float("inf"), top + tl.log(total))
    tl.store(lse_ptr + (token // queries * heads + head) * queries + token % queries, lse, mask=j == 0)


@launcher
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, width], cache [pages, page_size, width], block_table [batch, most_pages],
    lengths [batch] -> out [batch, queries, heads, latent_width], fp32 log-sum-exp [batch, heads, queries]
    """
    batch, queries, heads, width = q.shape
    tokens, page_size, rotary = batch * queries, cache.shape[1], width - latent_width
    capacity = block_table.shape[1] * page_size
    block_l, block_r = block_for(latent_width), block_for(rotary)
    rows = min(32, rows_that_fit(q, block_l + block_r))
    block = tiles(q, BLOCK_H=(heads, rows // 2), BLOCK_N=(capacity, rows))
    head_tiles, key_tiles = triton.cdiv(heads, block["BLOCK_H"]), triton.cdiv(capacity, block["BLOCK_N"])
    splits = min(triton.cdiv(2 * card_of(q).processors, tokens * head_tiles), key_tiles, 32)

    parts = q.new_empty(tokens, heads, splits, latent_width)
    part_lse = q.new_empty(tokens, heads, splits, dtype=torch.float32)
    overlap = card_of(q).dependent_launch
    mla_split_kernel[(tokens, head_tiles, splits)](
        q, cache, block_table, lengths, parts, part_lse,
        q.stride(), cache.stride(), block_table.stride(0), queries, heads, latent_width, rotary, scale,
        PAGE=page_size, BLOCK_L=block_l, BLOCK_R=block_r, num_warps=8, num_stages=1,
        OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip

    out = q.new_empty(batch, queries, heads, latent_width)
    lse = q.new_empty(batch, heads, queries, dtype=torch.float32)
    block = tiles(q, BLOCK_C=(latent_width, 128))
    mla_merge_kernel[(tokens, heads, triton.cdiv(latent_width, block["BLOCK_C"]))](
        parts, part_lse, out, lse, queries, heads, splits, latent_width,
        BLOCK_S=block_for(splits), OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip
    return out, lse
