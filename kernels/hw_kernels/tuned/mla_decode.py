"""MLA decode, with the keys split among programs. Sixteen heads share each load of the cache."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend
from hw_kernels.tuned.common.splits import merge, new_splits, store_split


@triton.jit
def locate_rows(cache_ptr, cache_strides, table_ptr, n, length, PAGE: tl.constexpr):
    page = tl.load(table_ptr + n // PAGE, mask=n < length, other=0).to(tl.int64)
    return cache_ptr + page * cache_strides[0] + n % PAGE * cache_strides[1]


@triton.jit
def load_parts(row_ptrs, present, c, r, LATENT: tl.constexpr, ROTARY: tl.constexpr):
    """Load some rows' latent and rotary parts separately, because their total width is not a power of two."""
    latent = tl.load(row_ptrs[:, None] + c, mask=present[:, None] & (c < LATENT), other=0.0)
    return latent, tl.load(row_ptrs[:, None] + LATENT + r, mask=present[:, None] & (r < ROTARY), other=0.0)


@triton.jit
def mla_split_kernel(
    q_ptr, cache_ptr, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, cache_strides, table_stride, lengths_stride, scale,
    QUERIES: tl.constexpr, HEADS: tl.constexpr, LATENT: tl.constexpr, ROTARY: tl.constexpr, PAGE: tl.constexpr,
    APPENDED: tl.constexpr, SPLITS: tl.constexpr, BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr,
    BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    split, sequence = tl.program_id(1), tl.program_id(2).to(tl.int64)
    row = tl.program_id(0) * BLOCK_H + tl.arange(0, BLOCK_H)
    query, head, present = row // HEADS, row % HEADS, row < QUERIES * HEADS
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    table_ptr += sequence * table_stride
    n = split * BLOCK_N + tl.arange(0, BLOCK_N)

    # If the previous launch is known to append just one row, all the older rows can be read before the wait.
    if not APPENDED:
        wait_for_inputs(OVERLAP)
    older = tl.load(lengths_ptr + sequence * lengths_stride).to(tl.int32)
    length = older + APPENDED
    row_ptrs = locate_rows(cache_ptr, cache_strides, table_ptr, n, length, PAGE)
    k_latent, k_rotary = load_parts(row_ptrs, n < older, c, r, LATENT, ROTARY)
    if APPENDED:
        wait_for_inputs(OVERLAP)
        new_latent, new_rotary = load_parts(row_ptrs, n == older, c, r, LATENT, ROTARY)
        k_latent, k_rotary = k_latent + new_latent, k_rotary + new_rotary
    q_ptrs = q_ptr + sequence * q_strides[0] + query * q_strides[1] + head * q_strides[2]
    q_latent, q_rotary = load_parts(q_ptrs, present, c, r, LATENT, ROTARY)

    last_seen = (query + length - QUERIES)[:, None]
    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    if split * BLOCK_N < length:
        scores = tl.dot(q_rotary, tl.trans(k_rotary), tl.dot(q_latent, tl.trans(k_latent)))
        scores = tl.where(n[None, :] <= last_seen, scores, float("-inf"))
        top, total, acc = attend(scores, k_latent, top, total, acc, scale * LOG2_E)
    if (split + SPLITS) * BLOCK_N < length:  # without this test, even an empty loop would fill and drain its pipeline
        for start in range((split + SPLITS) * BLOCK_N, length, SPLITS * BLOCK_N):
            later = start + tl.arange(0, BLOCK_N)
            later_ptrs = locate_rows(cache_ptr, cache_strides, table_ptr, later, length, PAGE)
            latent, rotary = load_parts(later_ptrs, later < length, c, r, LATENT, ROTARY)
            scores = tl.dot(q_rotary, tl.trans(rotary), tl.dot(q_latent, tl.trans(latent)))
            scores = tl.where(later[None, :] <= last_seen, scores, float("-inf"))
            top, total, acc = attend(scores, latent, top, total, acc, scale * LOG2_E)

    store_split(parts_ptr, lse_ptr, sequence * QUERIES * HEADS + row, present, split, top, total, acc, SPLITS, LATENT)


def mla_splits(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent: int, appended: int = 0
) -> tuple[Tensor, Tensor]:
    """`mla_decode` over lengths + appended keys, before the merge: both results have an axis of splits."""
    batch, queries, heads, width = q.shape
    capacity = block_table.shape[1] * cache.shape[1]
    block = tiles(q, BLOCK_H=(queries * heads, 32 // q.itemsize))
    head_tiles = triton.cdiv(queries * heads, block["BLOCK_H"])
    launch = tables.split_launch(tables.mla_tile(batch * head_tiles), q, batch * head_tiles, capacity)
    splits = launch["SPLITS"]
    parts, lse = new_splits(q, splits, latent)
    mla_split_kernel[(head_tiles, splits, batch)](
        q, cache, block_table, lengths, parts, lse,
        q.stride(), cache.stride(), block_table.stride(0), lengths.stride(0), scale,
        QUERIES=queries, HEADS=heads, LATENT=latent, ROTARY=width - latent, PAGE=cache.shape[1], APPENDED=appended,
        BLOCK_L=block_for(latent), BLOCK_R=block_for(width - latent), **block, **launch, **overlap(q),
    )  # fmt: skip
    return parts, lse


@launcher
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, width] -> [batch, queries, heads, latent_width], and [batch, heads, queries]"""
    out, lse = merge(*mla_splits(q, cache, block_table, lengths, scale, latent_width))
    return out, lse.transpose(1, 2).contiguous()
