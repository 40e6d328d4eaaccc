"""Sparse MLA prefill. Sixty-four heads share each gathered row, which is enough for Hopper's warp-group products.

The accumulator, 64 × 512 in fp32, takes half of a multiprocessor's registers. The 64 heads' queries take a third of its
shared memory.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.pieces import LOG2_E, attend
from hw_kernels.tuned.mla_decode import load_parts


@triton.jit(do_not_specialize=["keys", "topk"])
def sparse_kernel(
    q_ptr, kv_ptr, indices_ptr, lengths_ptr, sink_ptr, out_ptr, top_ptr, lse_ptr,
    q_strides, kv_stride, indices_stride, keys, topk, scale,
    HEADS: tl.constexpr, LATENT: tl.constexpr, ROTARY: tl.constexpr,
    BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr,
):  # fmt: skip
    # A query's programs are neighbours, so the rows that one program gathers are in the L2 cache for the next program.
    head_tiles: tl.constexpr = (HEADS + BLOCK_H - 1) // BLOCK_H
    query = tl.program_id(0).to(tl.int64) // head_tiles
    head = tl.program_id(0) % head_tiles * BLOCK_H + tl.arange(0, BLOCK_H)
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    q_ptrs = q_ptr + query * q_strides[0] + head * q_strides[1]
    q_latent, q_rotary = load_parts(q_ptrs, head < HEADS, c, r, LATENT, ROTARY)
    if lengths_ptr is not None:
        topk = tl.minimum(topk, tl.load(lengths_ptr + query).to(tl.int32))

    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    for start in range(0, topk, BLOCK_N):
        slot = start + tl.arange(0, BLOCK_N)
        index = tl.load(indices_ptr + query * indices_stride + slot, mask=slot < topk, other=-1)
        valid = (index >= 0) & (index < keys)
        latent, rotary = load_parts(kv_ptr + index.to(tl.int64) * kv_stride, valid, c, r, LATENT, ROTARY)
        # When one dot feeds another, the compiler divides the first dot among the warps by rows. 64 rows occupy only
        # four warps, so the other four would repeat the same work. To hide the chain of dots from the compiler, we
        # scale each product separately, and add a branch that is always taken.
        scores = tl.dot(q_latent, tl.trans(latent)) * scale + tl.dot(q_rotary, tl.trans(rotary)) * scale
        if keys >= 0:
            scores = tl.where(valid[None, :], scores, float("-inf"))
        top, total, acc = attend(scores, latent, top, total, acc, LOG2_E)

    lse = tl.where(total == 0, float("inf"), (top + tl.log2(total)) / LOG2_E)
    share = 1 / tl.where(total == 0, 1.0, total)
    if sink_ptr is not None:
        share *= tl.sigmoid(lse - tl.load(sink_ptr + head, mask=head < HEADS, other=0.0))
    row = query * HEADS + head
    tl.store(out_ptr + row[:, None] * LATENT + c, acc * share[:, None], mask=(head[:, None] < HEADS) & (c < LATENT))
    tl.store(top_ptr + row, tl.where(total == 0, float("-inf"), top / LOG2_E), mask=head < HEADS)
    tl.store(lse_ptr + row, lse, mask=head < HEADS)


@launcher
def sparse_mla_prefill(
    q: Tensor,
    kv: Tensor,
    indices: Tensor,
    scale: float,
    latent_width: int,
    lengths: Tensor | None = None,
    sink: Tensor | None = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """q [queries, heads, width], kv [keys, width], indices [queries, topk] -> [queries, heads, latent_width], and two
    statistics [queries, heads]
    """
    (queries, heads, width), topk = q.shape, indices.shape[1]
    out = q.new_empty(queries, heads, latent_width)
    top, lse = (q.new_empty(queries, heads, dtype=torch.float32) for _ in range(2))
    block_l, block_r = block_for(latent_width), block_for(width - latent_width)
    launch = tables.sparse_launch(q, heads, topk, block_l + block_r)
    sparse_kernel[(queries * triton.cdiv(heads, launch["BLOCK_H"]),)](
        q, kv, indices, lengths, sink, out, top, lse, q.stride(), kv.stride(0), indices.stride(0), len(kv), topk, scale,
        HEADS=heads, LATENT=latent_width, ROTARY=width - latent_width, BLOCK_L=block_l, BLOCK_R=block_r, **launch,
    )  # fmt: skip
    return out, top, lse
