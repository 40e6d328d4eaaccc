"""MLA decode, with the keys split among programs. Sixteen heads share each load of the cache."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend
from hw_kernels.tuned.common.splits import merge, new_splits, store_split


@triton.jit
def mla_split_kernel(
    q_ptr, cache_ptr, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, cache_strides, table_stride, lengths_stride, scale,
    QUERIES: tl.constexpr, HEADS: tl.constexpr, LATENT: tl.constexpr, ROTARY: tl.constexpr, PAGE: tl.constexpr,
    UNCOUNTED: tl.constexpr, SPLITS: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr,
    BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    split, sequence = tl.program_id(1), tl.program_id(2).to(tl.int64)
    row = tl.program_id(0) * BLOCK_H + tl.arange(0, BLOCK_H)
    query, head, present = row // HEADS, row % HEADS, row < QUERIES * HEADS
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]

    wait_for_inputs(OVERLAP)
    length = tl.load(lengths_ptr + sequence * lengths_stride).to(tl.int32) + UNCOUNTED
    q_ptrs = (q_ptr + sequence * q_strides[0] + query * q_strides[1] + head * q_strides[2])[:, None]
    q_latent = tl.load(q_ptrs + c, mask=present[:, None] & (c < LATENT), other=0.0)
    q_rotary = tl.load(q_ptrs + LATENT + r, mask=present[:, None] & (r < ROTARY), other=0.0)

    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    for start in range(split * BLOCK_N, length, SPLITS * BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        page = tl.load(table_ptr + sequence * table_stride + n // PAGE, mask=n < length, other=0).to(tl.int64)
        row_ptrs = (cache_ptr + page * cache_strides[0] + n % PAGE * cache_strides[1])[:, None]
        k_latent = tl.load(row_ptrs + c, mask=(n[:, None] < length) & (c < LATENT), other=0.0)
        k_rotary = tl.load(row_ptrs + LATENT + r, mask=(n[:, None] < length) & (r < ROTARY), other=0.0)
        scores = tl.dot(q_rotary, tl.trans(k_rotary), tl.dot(q_latent, tl.trans(k_latent)))
        scores = tl.where(n[None, :] <= (query + length - QUERIES)[:, None], scores, float("-inf"))
        top, total, acc = attend(scores, k_latent, top, total, acc, scale * LOG2_E)

    store_split(parts_ptr, lse_ptr, sequence * QUERIES * HEADS + row, present, split, top, total, acc, SPLITS, LATENT)


def mla_splits(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent: int, uncounted: int = 0
) -> tuple[Tensor, Tensor]:
    """`mla_decode` over lengths + uncounted keys, before the merge: both results have an axis of splits."""
    batch, queries, heads, width = q.shape
    capacity = block_table.shape[1] * cache.shape[1]
    block = tiles(q, BLOCK_H=(queries * heads, 32 // q.itemsize), BLOCK_N=(capacity, 64 // q.itemsize))
    head_tiles = triton.cdiv(queries * heads, block["BLOCK_H"])
    splits = tables.key_splits(q, batch * head_tiles, capacity, block["BLOCK_N"])
    parts, lse = new_splits(q, splits, latent)
    mla_split_kernel[(head_tiles, splits, batch)](
        q, cache, block_table, lengths, parts, lse,
        q.stride(), cache.stride(), block_table.stride(0), lengths.stride(0), scale,
        QUERIES=queries, HEADS=heads, LATENT=latent, ROTARY=width - latent, PAGE=cache.shape[1], UNCOUNTED=uncounted,
        SPLITS=splits, BLOCK_L=block_for(latent), BLOCK_R=block_for(width - latent), **block, **overlap(q),
        num_stages=3 if card_of(q).shared_memory > 2**17 else 1,
    )  # fmt: skip
    return parts, lse


@launcher
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, width] -> [batch, queries, heads, latent_width], and [batch, heads, queries]"""
    out, lse = merge(*mla_splits(q, cache, block_table, lengths, scale, latent_width))
    return out, lse.transpose(1, 2).contiguous()
