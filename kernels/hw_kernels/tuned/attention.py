"""Flash attention for Hopper GPUs, such as the H100. Other cards use the kernel in `example`.

Tensor descriptors compute the addresses and pad with zeros, so only the scores need a mask. Only the last tiles need
that mask: the ragged tile, and the tiles on the causal diagonal. For every other tile, the loop does just two dots and
a softmax step.

A wide head is faster in the Gluon kernel, which computes one tile's softmax during the previous tile's dot. Only a GPU
can run that kernel.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.example.attention import attention as portable_attention
from hw_kernels.gluon.attention import attention as overlapping_attention
from hw_kernels.launch import block_for, describable, launcher, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E, attend


@triton.jit
def load_tile(tensor, sequence, head, token):
    return tensor.load([sequence, head, token, 0]).reshape(tensor.block_shape[2], tensor.block_shape[3])


@triton.jit(do_not_specialize=["queries", "keys"])
def flash_kernel(
    q, k, v, out, lse_ptr, queries, keys, scale,
    GROUP: tl.constexpr, CAUSAL: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_DV: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    # The last queries have the most keys, so they start first, and the short programs fill the gaps at the end.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_M
    head, sequence = tl.program_id(1), tl.program_id(2)
    seen_by_all, seen_by_any = keys, keys
    if CAUSAL:
        seen_by_all = tl.maximum(first + 1 + keys - queries, 0)
        seen_by_any = tl.minimum(first + BLOCK_M + keys - queries, keys)
    unmasked = seen_by_all // BLOCK_N * BLOCK_N

    wait_for_inputs(OVERLAP)
    query = load_tile(q, sequence, head, first)
    top = tl.full([BLOCK_M], -1e30, tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_DV], tl.float32)
    for masked in tl.static_range(2):
        for start in range(unmasked if masked else 0, seen_by_any if masked else unmasked, BLOCK_N):
            scores = tl.dot(query, load_tile(k, sequence, head // GROUP, start).T)
            if masked:
                n = start + tl.arange(0, BLOCK_N)[None, :]
                seen = n < keys
                if CAUSAL:
                    seen = seen & (n <= first + tl.arange(0, BLOCK_M)[:, None] + keys - queries)
                scores = tl.where(seen, scores, float("-inf"))
            values = load_tile(v, sequence, head // GROUP, start)
            top, total, acc = attend(scores, values, top, total, acc, scale * LOG2_E)

    result = acc / tl.where(total == 0, 1.0, total)[:, None]
    out.store([sequence, head, first, 0], result.to(out.dtype).reshape(1, 1, BLOCK_M, BLOCK_DV))
    if lse_ptr is not None:
        m = first + tl.arange(0, BLOCK_M)
        rows = (sequence.to(tl.int64) * tl.num_programs(1) + head) * queries + m
        tl.store(lse_ptr + rows, top / LOG2_E + tl.log(total), mask=m < queries)


def describe(x: Tensor, tokens: int) -> TensorDescriptor:
    return TensorDescriptor.from_tensor(x.transpose(1, 2), [1, 1, tokens, block_for(x.shape[-1])])


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    D, Dv = q.shape[3], v.shape[3]
    out = q.new_empty(*q.shape[:3], Dv)
    if max(D, Dv) > 256 or not describable(q, k, v, out):
        return portable_attention(q, k, v, scale, causal)
    if max(D, Dv) > 64 and q.is_cuda:
        return overlapping_attention(q, k, v, scale, causal)
    flash(q, k, v, out, None, scale, causal)
    return out


def flash(q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor | None, scale: float, causal: bool) -> None:
    """Fill `out`. For training, also fill lse [batch, heads, queries]."""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    tile = tables.flash_tile(max(D, Dv), batch * heads)
    block = tiles(q, BLOCK_M=(queries, tile.m), BLOCK_N=(keys, tile.n))
    m, n = block["BLOCK_M"], block["BLOCK_N"]
    flash_kernel[(triton.cdiv(queries, m), heads, batch)](
        describe(q, m), describe(k, n), describe(v, n), describe(out, m), lse, queries, keys, scale,
        GROUP=heads // kv_heads, CAUSAL=causal, BLOCK_DV=block_for(Dv),
        num_warps=tile.warps, num_stages=tile.stages, **block, **overlap(q),
    )  # fmt: skip
