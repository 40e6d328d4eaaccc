"""Flash attention for packed chunks, over a paged cache.

The query heads that share a key head are rows of one tile, so a tile of keys is loaded once for all of them. The host
does not know the chunks' lengths. It launches an upper bound on the number of tiles, as the grouped GEMM does, and each
program finds its own sequence. A few new tokens after a long prefix make too few tiles, so their keys are split too.
All of that needs only the chunks' descriptions, so it happens before the wait for the previous kernel.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.decode import load_cached, locate, page_of, pages_of_tile
from hw_kernels.tuned.common.overlap import overlap, prefetch, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend, find_group
from hw_kernels.tuned.common.splits import merge, new_splits, store_split


@triton.jit(do_not_specialize=["table_stride", "sequences"])
def packed_kernel(
    q_ptr, keys_ptr, values_ptr, table_ptr, starts_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, keys_strides, values_strides, table_stride, sequences, scale,
    GROUP: tl.constexpr, D: tl.constexpr, DV: tl.constexpr, PAGE: tl.constexpr, SPLITS: tl.constexpr,
    BLOCK_S: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    # The last queries have the most keys, so they start first, and the short programs fill the gaps at the end.
    tile, kv_head, split = tl.num_programs(0) - 1 - tl.program_id(0), tl.program_id(1).to(tl.int64), tl.program_id(2)
    s = tl.arange(0, BLOCK_S)
    starts = tl.load(starts_ptr + s, mask=s < sequences, other=0).to(tl.int32)
    counts = tl.load(starts_ptr + s + 1, mask=s < sequences, other=0).to(tl.int32) - starts
    mine, first_row = find_group(tile, counts * GROUP, BLOCK_M)
    new = tl.sum(tl.where(mine, counts, 0))
    if new > 0:
        sequence = tl.sum(tl.where(mine, s, 0)).to(tl.int64)
        length = tl.load(lengths_ptr + sequence).to(tl.int32)
        table_ptr += sequence * table_stride
        keys_ptr += kv_head * keys_strides[2]
        values_ptr += kv_head * values_strides[2]

        row, d, dv = first_row + tl.arange(0, BLOCK_M), tl.arange(0, BLOCK_D)[None, :], tl.arange(0, BLOCK_DV)[None, :]
        token = (tl.sum(tl.where(mine, starts, 0)) + row // GROUP).to(tl.int64)
        head, present, position = kv_head * GROUP + row % GROUP, row < new * GROUP, length - new + row // GROUP
        q_ptrs = q_ptr + token * q_strides[0] + head * q_strides[1]
        seen = tl.minimum(length - new + (first_row + BLOCK_M - 1) // GROUP + 1, length)
        if SPLITS > 1:  # a program then has only a tile or two, and would spend most of its time waiting for them
            for start in range(split * BLOCK_N, tl.minimum(seen, 2 * SPLITS * BLOCK_N), SPLITS * BLOCK_N):
                n = tl.minimum(start + tl.arange(0, BLOCK_N), seen - 1)
                page = page_of(n, table_ptr, sequence, seen, PAGE)
                prefetch(locate(keys_ptr, keys_strides, page, n, PAGE), D, OVERLAP)
                prefetch(locate(values_ptr, values_strides, page, n, PAGE), DV, OVERLAP)

        wait_for_inputs(OVERLAP)
        q = tl.load(q_ptrs[:, None] + d, mask=present[:, None] & (d < D), other=0.0)

        top = tl.full([BLOCK_M], -1e30, tl.float32)
        total = tl.zeros([BLOCK_M], tl.float32)
        acc = tl.zeros([BLOCK_M, BLOCK_DV], tl.float32)
        for start in range(split * BLOCK_N, seen, SPLITS * BLOCK_N):
            n = start + tl.arange(0, BLOCK_N)
            page = pages_of_tile(start, table_ptr, sequence, seen, PAGE, BLOCK_N)
            scores = tl.dot(q, tl.trans(load_cached(keys_ptr, keys_strides, page, n, d, seen, D, PAGE)))
            scores = tl.where(n[None, :] <= position[:, None], scores, float("-inf"))
            values = load_cached(values_ptr, values_strides, page, n, dv, seen, DV, PAGE)
            top, total, acc = attend(scores, values, top, total, acc, scale * LOG2_E)

        query = token * tl.num_programs(1) * GROUP + head
        store_split(parts_ptr, lse_ptr, query, present, split, top, total, acc, SPLITS, DV)


@launcher
def packed_attention(
    q: Tensor, keys: Tensor, values: Tensor, block_table: Tensor, starts: Tensor, lengths: Tensor, scale: float
) -> Tensor:
    """q [tokens, heads, D], keys and values [pages, page_size, kv_heads, D or Dv] -> [tokens, heads, Dv]"""
    (tokens, heads, D), (_, page_size, kv_heads, Dv), sequences = q.shape, values.shape, len(lengths)
    group = heads // kv_heads
    launch = tables.packed_launch(q, tokens * group, kv_heads, block_table.shape[1] * page_size, D, Dv)
    parts, lse = new_splits(q, launch["SPLITS"], Dv)
    packed_kernel[(tokens * group // launch["BLOCK_M"] + sequences, kv_heads, launch["SPLITS"])](
        q, keys, values, block_table, starts, lengths, parts, lse,
        q.stride(), keys.stride(), values.stride(), block_table.stride(0), sequences, scale,
        GROUP=group, D=D, DV=Dv, PAGE=page_size, BLOCK_S=block_for(max(sequences, 128)),
        BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv), **launch, **overlap(q),
    )  # fmt: skip
    return merge(parts, lse, make_way=tokens > 16)[0]
