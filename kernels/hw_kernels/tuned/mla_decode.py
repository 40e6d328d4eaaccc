"""MLA decode, with the keys split among programs. Sixteen heads share each load of the cache."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.decode import locate, pages_of_tile
from hw_kernels.tuned.common.mla_pages import mla_pages, suits
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend
from hw_kernels.tuned.common.splits import merge, new_splits, store_split


@triton.jit
def load_parts(row_ptrs, present, c, r, LATENT: tl.constexpr, ROTARY: tl.constexpr):
    """Load some rows' latent and rotary parts separately, because their total width is not a power of two."""
    latent = tl.load(row_ptrs[:, None] + c, mask=present[:, None] & (c < LATENT), other=0.0)
    return latent, tl.load(row_ptrs[:, None] + LATENT + r, mask=present[:, None] & (r < ROTARY), other=0.0)


@triton.jit
def attend_to_rows(q, rows, visible, top, total, acc, scale):
    """q and rows come from `load_parts`. A row's latent is a part of its key, and it is also its value."""
    q_latent, q_rotary = q
    latent, rotary = rows
    scores = tl.dot(q_rotary, tl.trans(rotary), tl.dot(q_latent, tl.trans(latent)))
    return attend(tl.where(visible, scores, float("-inf")), latent, top, total, acc, scale * LOG2_E)


@triton.jit
def mla_split_kernel(
    q_ptr, cache_ptr, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, cache_strides, table_stride, lengths_stride, scale,
    QUERIES: tl.constexpr, HEADS: tl.constexpr, LATENT: tl.constexpr, ROTARY: tl.constexpr, PAGE: tl.constexpr,
    APPENDED: tl.constexpr, HEAD_START: tl.constexpr, SPLITS: tl.constexpr,
    BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    split, sequence = tl.program_id(1), tl.program_id(2).to(tl.int64)
    row = tl.program_id(0) * BLOCK_H + tl.arange(0, BLOCK_H)
    query, head, present = row // HEADS, row % HEADS, row < QUERIES * HEADS
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    table_ptr += sequence * table_stride
    first = split * BLOCK_N

    # If the previous launch is known to append just one row, all the older rows can be read before the wait.
    if not APPENDED:
        wait_for_inputs(OVERLAP)
    older = tl.load(lengths_ptr + sequence * lengths_stride).to(tl.int32)
    length = older + APPENDED
    if HEAD_START:
        n = first + tl.arange(0, BLOCK_N)
        page = pages_of_tile(first, table_ptr, sequence, length, PAGE, BLOCK_N)
        row_ptrs = locate(cache_ptr, cache_strides, page, n, PAGE)
        k_latent, k_rotary = load_parts(row_ptrs, n < older, c, r, LATENT, ROTARY)
    if APPENDED:
        wait_for_inputs(OVERLAP)
    if HEAD_START:
        new_latent, new_rotary = load_parts(row_ptrs, n == older, c, r, LATENT, ROTARY)
        k_latent, k_rotary = k_latent + new_latent, k_rotary + new_rotary
    q_ptrs = q_ptr + sequence * q_strides[0] + query * q_strides[1] + head * q_strides[2]
    q = load_parts(q_ptrs, present, c, r, LATENT, ROTARY)

    last_seen = (query + length - QUERIES)[:, None]
    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    if HEAD_START:
        if first < length:
            top, total, acc = attend_to_rows(q, (k_latent, k_rotary), n[None, :] <= last_seen, top, total, acc, scale)
        first += SPLITS * BLOCK_N
    if first < length:  # without this test, even an empty loop would fill and drain its pipeline
        for start in range(first, length, SPLITS * BLOCK_N):
            keys = start + tl.arange(0, BLOCK_N)
            pages = pages_of_tile(start, table_ptr, sequence, length, PAGE, BLOCK_N)
            rows = load_parts(locate(cache_ptr, cache_strides, pages, keys, PAGE), keys < length, c, r, LATENT, ROTARY)
            top, total, acc = attend_to_rows(q, rows, keys[None, :] <= last_seen, top, total, acc, scale)

    store_split(parts_ptr, lse_ptr, sequence * QUERIES * HEADS + row, present, split, top, total, acc, SPLITS, LATENT)


def mla_splits(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent: int, appended: int = 0
) -> tuple[Tensor, Tensor]:
    """`mla_decode` over lengths + appended keys, before the merge: both results have an axis of splits."""
    if len(q) > tables.MATVEC_ROWS and suits(q, cache, latent):
        return mla_pages(q, cache, block_table, lengths, scale, appended)
    batch, queries, heads, width = q.shape
    capacity = block_table.shape[1] * cache.shape[1]
    block = tiles(q, BLOCK_H=(queries * heads, 32 // q.itemsize))
    head_tiles = triton.cdiv(queries * heads, block["BLOCK_H"])
    programs = batch * head_tiles
    launch = tables.split_launch(tables.mla_tile(q, programs), q, programs, capacity)
    # Loading a first tile before the wait takes so many registers that fewer programs fit on a multiprocessor.
    head_start = appended > 0 and programs <= tables.FEW_SEQUENCES
    splits = launch["SPLITS"]
    parts, lse = new_splits(q, splits, latent)
    mla_split_kernel[(head_tiles, splits, batch)](
        q, cache, block_table, lengths, parts, lse,
        q.stride(), cache.stride(), block_table.stride(0), lengths.stride(0), scale,
        QUERIES=queries, HEADS=heads, LATENT=latent, ROTARY=width - latent, PAGE=cache.shape[1], APPENDED=appended,
        HEAD_START=head_start, BLOCK_L=block_for(latent), BLOCK_R=block_for(width - latent),
        **block, **launch, **overlap(q),
    )  # fmt: skip
    return parts, lse


@launcher
def mla_decode(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, latent_width: int
) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, width] -> [batch, queries, heads, latent_width], and [batch, heads, queries]"""
    out, lse = merge(*mla_splits(q, cache, block_table, lengths, scale, latent_width))
    return out, lse.transpose(1, 2).contiguous()
