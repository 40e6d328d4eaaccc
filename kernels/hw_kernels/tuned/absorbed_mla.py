"""A decode step of MLA in three launches: prepare, attend, and merge with the projection. Its parts take eleven."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matvec import stream
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import load_row, normalize
from hw_kernels.tuned.common.splits import load_merged, merge
from hw_kernels.tuned.mla_decode import mla_splits
from scratch_reference.fusions import Part


@triton.jit
def load_interleaved(row_ptrs, present, cos_ptrs, sin_ptrs, ROTARY: tl.constexpr, BLOCK_R: tl.constexpr):
    """Load some rows, and apply RoPE to each pair of neighbouring channels.

    The pairs are split in registers. A second load of each channel's partner would not be contiguous, and so be slow.
    """
    r, pair = tl.arange(0, BLOCK_R)[None, :], tl.arange(0, BLOCK_R // 2)[None, :]
    x = tl.load(row_ptrs + r, mask=present & (r < ROTARY), other=0.0).to(tl.float32)
    cos = tl.load(cos_ptrs + pair, mask=present & (pair < ROTARY // 2), other=0.0)
    sin = tl.load(sin_ptrs + pair, mask=present & (pair < ROTARY // 2), other=0.0)
    a, b = tl.split(x.reshape(x.shape[0], BLOCK_R // 2, 2))
    return tl.interleave(a * cos - b * sin, b * cos + a * sin)


@triton.jit
def prepare_kernel(
    q_ptr, kv_ptr, gain_ptr, cos_ptr, sin_ptr, key_up_ptr, cache_ptr, table_ptr, positions_ptr, query_ptr,
    q_strides, kv_stride, cos_stride, sin_stride, key_up_strides, cache_strides, table_stride, positions_stride,
    batch, writers, eps,
    HEADS: tl.constexpr, NOPE: tl.constexpr, LATENT: tl.constexpr, ROTARY: tl.constexpr, PAGE: tl.constexpr,
    BLOCK_B: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr,
    OVERLAP: tl.constexpr,
):  # fmt: skip
    """Three independent jobs share one launch. The first grid axis selects this program's job."""
    job, head = tl.program_id(0) - writers, tl.program_id(1)
    first = tl.program_id(2).to(tl.int64) * BLOCK_B
    b, r = first + tl.arange(0, BLOCK_B)[:, None], tl.arange(0, BLOCK_R)[None, :]
    q_ptrs = q_ptr + b * q_strides[0] + head * q_strides[2]
    query_ptrs = query_ptr + (b * HEADS + head) * (LATENT + ROTARY)

    if job < 0:  # write one new token's row of the cache; `writers` × HEADS programs divide the tile's tokens
        c, sequence = tl.arange(0, BLOCK_L)[None, :], first + tl.program_id(0) * HEADS + head
        gain = load_row(gain_ptr, c, LATENT)
        if sequence < tl.minimum(first + BLOCK_B, batch):
            position = tl.load(positions_ptr + sequence * positions_stride).to(tl.int64)
            page = tl.load(table_ptr + sequence * table_stride + position // PAGE).to(tl.int64)
            wait_for_inputs(OVERLAP)
            kv_row = kv_ptr + sequence * kv_stride
            cos_row, sin_row = cos_ptr + sequence * cos_stride, sin_ptr + sequence * sin_stride
            latent = load_row(kv_row, c, LATENT)  # first, because RoPE has a barrier, and no load can move above it
            k_rope = load_interleaved(kv_row + LATENT, True, cos_row, sin_row, ROTARY, BLOCK_R)
            latent = normalize(latent, c, eps, LATENT, False) * gain
            cache_row = cache_ptr + page * cache_strides[0] + position % PAGE * cache_strides[1]
            tl.store(cache_row + c, latent, mask=c < LATENT)
            tl.store(cache_row + LATENT + r, k_rope, mask=r < ROTARY)
    elif job == 0:  # the query's rotary part
        wait_for_inputs(OVERLAP)
        cos_ptrs, sin_ptrs = cos_ptr + b * cos_stride, sin_ptr + b * sin_stride
        q_rope = load_interleaved(q_ptrs + NOPE, b < batch, cos_ptrs, sin_ptrs, ROTARY, BLOCK_R)
        tl.store(query_ptrs + LATENT + r, q_rope, mask=(b < batch) & (r < ROTARY))
    else:  # one tile of the query's latent part
        n, k = (job - 1) * BLOCK_N + tl.arange(0, BLOCK_N)[None, :], tl.arange(0, BLOCK_K)
        w_rows = key_up_ptr + head * key_up_strides[0] + tl.minimum(n, LATENT - 1) * key_up_strides[1]
        w = stream(w_rows, k[:, None], NOPE)
        wait_for_inputs(OVERLAP)
        q_nope = tl.load(q_ptrs + k[None, :], mask=(b < batch) & (k[None, :] < NOPE), other=0.0)
        tl.store(query_ptrs + n, tl.dot(q_nope, w), mask=(b < batch) & (n < LATENT))


@triton.jit
def merge_project_kernel(
    parts_ptr, lse_ptr, value_up_ptr, out_ptr, value_up_strides,
    SPLITS: tl.constexpr, LATENT: tl.constexpr, DV: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """For a token or two. Each program merges its head's splits itself, and multiplies by a few rows of Wᵁⱽ."""
    head = tl.program_id(1)
    query = tl.program_id(2) * tl.num_programs(1) + head
    n, c = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_L)[None, :]
    w_rows = value_up_ptr + head * value_up_strides[0] + tl.minimum(n, DV - 1) * value_up_strides[1]
    w = stream(w_rows[:, None], c, LATENT)
    make_way_and_wait(OVERLAP)
    mixed, _ = load_merged(parts_ptr, lse_ptr, query, c, SPLITS, LATENT)
    tl.store(out_ptr + query * DV + n, tl.sum(w * mixed, axis=1), mask=n < DV)


@launcher
def absorbed_mla(
    q: Tensor,
    kv: Tensor,
    gain: Tensor,
    eps: float,
    cos: Tensor,
    sin: Tensor,
    key_up: Tensor,
    value_up: Tensor,
    cache: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    head_linear: Part,
) -> Tensor:
    """q [batch, 1, heads, nope + rope], kv [batch, 1, latent + rope] -> [batch, 1, heads, Dv]"""
    batch, (heads, latent, nope), Dv = len(q), key_up.shape, value_up.shape[1]
    rotary = kv.shape[-1] - latent
    query = q.new_empty(batch, 1, heads, latent + rotary)
    tile = tables.absorb_tile(batch)
    block = tiles(q, BLOCK_B=(batch, tile.m), BLOCK_N=(latent, tile.n))
    writers = triton.cdiv(min(batch, block["BLOCK_B"]), heads)
    prepare_kernel[(writers + 1 + triton.cdiv(latent, block["BLOCK_N"]), heads, triton.cdiv(batch, block["BLOCK_B"]))](
        q, kv, gain, cos, sin, key_up, cache, block_table, positions, query,
        q.stride(), kv.stride(0), cos.stride(0), sin.stride(0), key_up.stride(), cache.stride(),
        block_table.stride(0), positions.stride(0), batch, writers, eps,
        HEADS=heads, NOPE=nope, LATENT=latent, ROTARY=rotary, PAGE=cache.shape[1],
        BLOCK_K=block_for(nope), BLOCK_L=block_for(latent), BLOCK_R=block_for(rotary),
        num_warps=tile.warps, **block, **overlap(q),
    )  # fmt: skip

    parts, lse = mla_splits(query, cache, block_table, positions[:, 0], scale, latent, appended=1)
    splits = lse.shape[-1]
    if batch > tables.MATVEC_ROWS or splits > 32:  # repeating the merge in every program would cost too much
        return head_linear(merge(parts, lse)[0][:, 0], value_up)[:, None]

    out = q.new_empty(batch, 1, heads, Dv)
    tile = tables.MERGE_PROJECT_TILE
    block = tiles(q, BLOCK_N=(Dv, tile.n))
    merge_project_kernel[(triton.cdiv(Dv, block["BLOCK_N"]), heads, batch)](
        parts, lse, value_up, out, value_up.stride(),
        SPLITS=splits, LATENT=latent, DV=Dv, BLOCK_L=block_for(latent), num_warps=tile.warps, **block, **overlap(q),
    )  # fmt: skip
    return out
