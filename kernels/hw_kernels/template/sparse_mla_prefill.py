"""Sparse MLA prefill: each query has a list of indices, and attends only to those rows of kv.

Different queries have different keys, so they cannot share a tile as they do in flash attention. But all the heads of
one query have the same keys, so the heads become the rows of the `tl.dot`. As in `mla_decode`, a row of kv is
[latent | rotary]. The whole row is the key, and its latent part is the value. The work grows with the length of the
lists, not with the length of kv.

Skip an index that is outside kv, or past the length of its list. An index that is listed twice counts twice. The op
also returns the largest score and log Σ exp(score). For a query with no key, the three results are zeros, −inf and
+inf. A head's sink is one extra score whose value vector is zero. The sink adds to the softmax's denominator, but it is
not included in the largest score or in the log-sum-exp.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check sparse_mla_prefill`. If you are stuck, add --hint or --debug.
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
    # TODO: program (query, i) owns BLOCK_H heads, and loops over that query's list. Start from your `mla_decode`. Mask
    # the loads of kv, not just the scores: a row that is in no list may hold NaN. `lengths_ptr` and `sink_ptr` may be
    # None.
    raise NotImplementedError("TODO: put your code in place of this line")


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
