"""Attention for one new token, over a cache of keys and values.

A program handles one key head and every SPLITS-th tile of that head's keys. The query heads that share the key head are
the rows of a `tl.dot`, so the cache is read only once for all of them. If the kernel is given the new token's key and
value, it also applies RoPE and stores them, which saves four launches per layer.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import overlap, prefetch, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend, load_rotated
from hw_kernels.tuned.common.splits import merge, new_splits, store_split


@triton.jit
def page_of(n, table_ptr, sequence, capacity, PAGE: tl.constexpr):
    """The page that holds each key n. Without a block table, sequence b has only page b."""
    if table_ptr is None:
        return sequence
    else:
        return tl.load(table_ptr + n // PAGE, mask=n < capacity, other=0).to(tl.int64)


@triton.jit
def pages_of_tile(start, table_ptr, sequence, capacity, PAGE: tl.constexpr, BLOCK_N: tl.constexpr):
    """Where a tile of keys always lies inside one page, one lookup serves the whole tile."""
    if PAGE is None or PAGE % BLOCK_N == 0:
        return page_of(start, table_ptr, sequence, capacity, PAGE)
    else:
        return page_of(start + tl.arange(0, BLOCK_N), table_ptr, sequence, capacity, PAGE)


@triton.jit
def locate(ptr, strides, page, n, PAGE: tl.constexpr):
    row = n if PAGE is None else n % PAGE
    return ptr + page * strides[0] + row.to(tl.int64) * strides[1]


@triton.jit
def load_cached(ptr, strides, page, n, d, length, D: tl.constexpr, PAGE: tl.constexpr):
    rows = locate(ptr, strides, page, n, PAGE)
    return tl.load(rows[:, None] + d, mask=(n[:, None] < length) & (d < D), other=0.0)


@triton.jit
def decode_kernel(
    q_ptr, k_ptr, v_ptr, cos_ptr, sin_ptr, keys_ptr, values_ptr, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, k_strides, v_strides, angle_strides, keys_strides, values_strides, table_stride, lengths_stride,
    capacity, scale,
    GROUP: tl.constexpr, D: tl.constexpr, PAIRS: tl.constexpr, PAGE: tl.constexpr, SPLITS: tl.constexpr,
    BLOCK_G: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    kv_head, split, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.program_id(2).to(tl.int64)
    keys_ptr += kv_head * keys_strides[2]
    values_ptr += kv_head * values_strides[2]
    if table_ptr is not None:
        table_ptr += sequence * table_stride
    member, d = tl.arange(0, BLOCK_G), tl.arange(0, BLOCK_D)[None, :]
    n = split * BLOCK_N + tl.arange(0, BLOCK_N)
    # The lookup needs no length, so the page and the length are loaded at the same time.
    page = pages_of_tile(split * BLOCK_N, table_ptr, sequence, capacity, PAGE, BLOCK_N)
    if k_ptr is None:  # the previous launch may have written any input, so the first tile can only be prefetched
        prefetch(locate(keys_ptr, keys_strides, page, tl.minimum(n, capacity - 1), PAGE), D, OVERLAP)
        prefetch(locate(values_ptr, values_strides, page, tl.minimum(n, capacity - 1), PAGE), D, OVERLAP)
        wait_for_inputs(OVERLAP)
    length = tl.load(lengths_ptr + sequence * lengths_stride).to(tl.int32)
    k = load_cached(keys_ptr, keys_strides, page, n, d, length, D, PAGE)
    v = load_cached(values_ptr, values_strides, page, n, d, length, D, PAGE)
    if PAIRS > 0:
        cos_ptr += sequence * angle_strides[0]
        sin_ptr += sequence * angle_strides[1]
    if k_ptr is not None:
        new_page = page_of(length, table_ptr, sequence, capacity, PAGE)
        wait_for_inputs(OVERLAP)

    head = kv_head * GROUP + member
    q_ptrs = q_ptr + sequence * q_strides[0] + head[:, None] * q_strides[1]
    q = load_rotated(q_ptrs, d, (member[:, None] < GROUP) & (d < D), cos_ptr, sin_ptr, PAIRS)
    scale *= LOG2_E
    top = tl.full([BLOCK_G], -1e30, tl.float32)
    total = tl.zeros([BLOCK_G], tl.float32)
    acc = tl.zeros([BLOCK_G, BLOCK_D], tl.float32)
    if k_ptr is not None:
        k_ptr += sequence * k_strides[0] + kv_head * k_strides[1]
        new_k = load_rotated(k_ptr, d, d < D, cos_ptr, sin_ptr, PAIRS)
        new_v = tl.load(v_ptr + sequence * v_strides[0] + kv_head * v_strides[1] + d, mask=d < D, other=0.0)
        if split == SPLITS - 1:  # the last split has the fewest keys, so it takes the new key, straight from registers
            tl.store(locate(keys_ptr, keys_strides, new_page, length, PAGE) + d, new_k, mask=d < D)
            tl.store(locate(values_ptr, values_strides, new_page, length, PAGE) + d, new_v, mask=d < D)
            top = tl.sum(q.to(tl.float32) * new_k, axis=1) * scale
            total += 1.0
            acc += new_v

    if split * BLOCK_N < length:
        scores = tl.where(n[None, :] < length, tl.dot(q, tl.trans(k)), float("-inf"))
        top, total, acc = attend(scores, v, top, total, acc, scale)
    if (split + SPLITS) * BLOCK_N < length:  # without this test, even an empty loop would fill and drain its pipeline
        for start in range((split + SPLITS) * BLOCK_N, length, SPLITS * BLOCK_N):
            later = start + tl.arange(0, BLOCK_N)
            later_page = pages_of_tile(start, table_ptr, sequence, capacity, PAGE, BLOCK_N)
            scores = tl.dot(q, tl.trans(load_cached(keys_ptr, keys_strides, later_page, later, d, length, D, PAGE)))
            scores = tl.where(later[None, :] < length, scores, float("-inf"))
            values = load_cached(values_ptr, values_strides, later_page, later, d, length, D, PAGE)
            top, total, acc = attend(scores, values, top, total, acc, scale)

    query = sequence * tl.num_programs(0) * GROUP + head
    store_split(parts_ptr, lse_ptr, query, member < GROUP, split, top, total, acc, SPLITS, D)


class NewToken(NamedTuple):
    """k and v [batch, kv_heads, D] are appended to the cache. cos and sin [batch, pairs] rotate q and k."""

    k: Tensor
    v: Tensor
    cos: Tensor | None = None
    sin: Tensor | None = None


def decode(
    q: Tensor,
    keys: Tensor,
    values: Tensor,
    lengths: Tensor,
    scale: float,
    new: NewToken | None = None,
    table: Tensor | None = None,
) -> Tensor:
    """q [batch, heads, D], keys and values [pages, page_size, kv_heads, D], lengths [batch] -> [batch, heads, D]

    A block table [batch, most_pages] is allowed only with a new token. Without a table, sequence b has page b.
    """
    (batch, heads, D), (_, page_size, kv_heads, _) = q.shape, keys.shape
    capacity = page_size if table is None else page_size * table.shape[1]
    k, v, cos, sin = new or (None, None, None, None)
    group, block_d = heads // kv_heads, block_for(D)
    launch = tables.split_launch(tables.decode_tile(batch * kv_heads, capacity, block_d), q, batch * kv_heads, capacity)
    parts, lse = new_splits(q, launch["SPLITS"], D)
    angle_strides = None if cos is None or sin is None else (cos.stride(0), sin.stride(0))
    decode_kernel[(kv_heads, launch["SPLITS"], batch)](
        q, k, v, cos, sin, keys, values, table, lengths, parts, lse,
        q.stride(), new and new.k.stride(), new and new.v.stride(), angle_strides, keys.stride(), values.stride(),
        None if table is None else table.stride(0), lengths.stride(0), capacity, scale,
        GROUP=group, D=D, PAIRS=0 if cos is None else cos.shape[1], PAGE=None if table is None else page_size,
        BLOCK_G=block_for(group), BLOCK_D=block_d, **launch, **overlap(q),
    )  # fmt: skip
    return merge(parts, lse)[0]
