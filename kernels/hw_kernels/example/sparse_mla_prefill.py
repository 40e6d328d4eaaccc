"""Sparse MLA prefill: each query has a list of indices, and attends only to those rows of kv.

Different queries have different keys, so they cannot share a tile as they do in flash attention. But all the heads of
one query have the same keys, so the heads become the rows of the `tl.dot`. As in `mla_decode`, a row of kv is
[latent | rotary]. The whole row is the key, and its latent part is the value. The work grows with the length of the
lists, not with the length of kv.

Skip an index that is outside kv, or past the length of its list. An index that is listed twice counts twice. The op
also returns the largest score and log Σ exp(score). For a query with no key, the three results are zeros, −inf and
+inf. A head's sink is one extra score whose value vector is zero. The sink adds to the softmax's denominator, but it is
not included in the largest score or in the log-sum-exp.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, rows_that_fit, tiles


@triton.jit(do_not_specialize=["keys", "topk"])
def sparse_mla_prefill_kernel(
    q_ptr, kv_ptr, indices_ptr, lengths_ptr, sink_ptr, out_ptr, top_ptr, lse_ptr,
    q_strides, kv_stride, indices_stride, keys, topk, heads, latent, rotary, scale,
    BLOCK_H: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_L: tl.constexpr, BLOCK_R: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (query, i) owns BLOCK_H heads, and loops over that query's list. Start from your `mla_decode`.
    # Mask the loads of kv, not just the scores: a row that is in no list may hold NaN. `lengths_ptr` and `sink_ptr` may
    # be None.
    query = tl.program_id(0).to(tl.int64)
    head = tl.program_id(1).to(tl.int64) * BLOCK_H + tl.arange(0, BLOCK_H)
    c, r = tl.arange(0, BLOCK_L)[None, :], tl.arange(0, BLOCK_R)[None, :]
    q_ptrs = q_ptr + query * q_strides[0] + head[:, None] * q_strides[1]
    q_latent = tl.load(q_ptrs + c, mask=(head[:, None] < heads) & (c < latent), other=0.0)
    q_rotary = tl.load(q_ptrs + latent + r, mask=(head[:, None] < heads) & (r < rotary), other=0.0)
    end = topk if lengths_ptr is None else tl.minimum(topk, tl.load(lengths_ptr + query))

    top = tl.full([BLOCK_H], -1e30, tl.float32)
    total = tl.zeros([BLOCK_H], tl.float32)
    acc = tl.zeros([BLOCK_H, BLOCK_L], tl.float32)
    for start in range(0, end, BLOCK_N):
        slot = start + tl.arange(0, BLOCK_N)
        index = tl.load(indices_ptr + query * indices_stride + slot, mask=slot < end, other=-1)
        valid = (index >= 0) & (index < keys)
        row_ptrs = kv_ptr + index[:, None].to(tl.int64) * kv_stride
        k_latent = tl.load(row_ptrs + c, mask=valid[:, None] & (c < latent), other=0.0)
        k_rotary = tl.load(row_ptrs + latent + r, mask=valid[:, None] & (r < rotary), other=0.0)
        scores = tl.dot(q_latent, tl.trans(k_latent)) + tl.dot(q_rotary, tl.trans(k_rotary))
        scores = tl.where(valid[None, :], scores * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = tl.dot(p.to(k_latent.dtype), k_latent, acc * shrink[:, None])
        top = new_top

    row, no_key = query * heads + head, total == 0
    tl.store(top_ptr + row, tl.where(no_key, float("-inf"), top), mask=head < heads)
    tl.store(lse_ptr + row, tl.where(no_key, float("inf"), top + tl.log(total)), mask=head < heads)
    if sink_ptr is not None:
        total += tl.exp(tl.load(sink_ptr + head, mask=head < heads, other=0.0) - top)
    out = acc / tl.where(no_key, 1.0, total)[:, None]
    tl.store(out_ptr + row[:, None] * latent + c, out, mask=(head[:, None] < heads) & (c < latent))
    # END SOLUTION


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
    """q [queries, heads, width], kv [keys, width], int32 indices [queries, topk], lengths [queries], fp32 sink [heads]
    -> out [queries, heads, latent_width]; the largest score and the log-sum-exp, both fp32 [queries, heads]
    """
    (queries, heads, width), topk = q.shape, indices.shape[1]
    out = q.new_empty(queries, heads, latent_width)
    top, lse = (q.new_empty(queries, heads, dtype=torch.float32) for _ in range(2))
    rotary = width - latent_width
    block_l, block_r = block_for(latent_width), block_for(rotary)
    rows = rows_that_fit(q, block_l + block_r)
    grid = lambda meta: (queries, triton.cdiv(heads, meta["BLOCK_H"]))
    sparse_mla_prefill_kernel[grid](
        q, kv, indices, lengths, sink, out, top, lse,
        q.stride(), kv.stride(0), indices.stride(0), len(kv), topk, heads, latent_width, rotary, scale,
        BLOCK_L=block_l, BLOCK_R=block_r, num_stages=1, **tiles(q, BLOCK_H=(heads, rows // 2), BLOCK_N=(topk, rows)),
    )  # fmt: skip
    return out, top, lse
