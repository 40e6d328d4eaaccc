"""Flash attention that does no more work on a tile of keys than that tile needs.

For a block of queries there are three kinds of tile. No query sees the tiles past the causal diagonal, so the kernel
skips them. Every query sees the whole of the tiles before the diagonal, so those tiles need no mask. Only the tiles on
the diagonal, and the last ragged tile, are masked.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles

LOG2_E = tl.constexpr(1.4426950408889634)  # the hardware's exponential has base 2


@triton.jit
def attend(scores, v, top, total, acc, scale):
    """Add one tile of keys to an online softmax, which is computed in base 2."""
    new_top = tl.maximum(top, tl.max(scores, axis=1) * scale)
    shrink = tl.exp2(top - new_top)
    p = tl.exp2(scores * scale - new_top[:, None])
    return new_top, total * shrink + tl.sum(p, axis=1), tl.dot(p.to(v.dtype), v, acc * shrink[:, None])


@triton.jit(do_not_specialize=["queries", "keys"])
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr,
    q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # Programs start in order. The last queries have the most keys, so they go first, and short programs fill the gaps.
    head, sequence = tl.program_id(0).to(tl.int64), tl.program_id(2).to(tl.int64)
    first = (tl.num_programs(1) - 1 - tl.program_id(1)) * BLOCK_M
    q_ptr += sequence * q_strides[0] + head * q_strides[2]
    k_ptr += sequence * k_strides[0] + head // group * k_strides[2]
    v_ptr += sequence * v_strides[0] + head // group * v_strides[2]
    m = first + tl.arange(0, BLOCK_M)[:, None]
    d, dv = tl.arange(0, BLOCK_D)[None, :], tl.arange(0, BLOCK_DV)[None, :]
    q = tl.load(q_ptr + m.to(tl.int64) * q_strides[1] + d, mask=(m < queries) & (d < D), other=0.0)

    seen_by_all, seen_by_any = keys, keys
    if CAUSAL:
        seen_by_all = tl.maximum(first + 1 + keys - queries, 0)
        seen_by_any = tl.minimum(first + BLOCK_M + keys - queries, keys)
    unmasked = seen_by_all // BLOCK_N * BLOCK_N

    top = tl.full([BLOCK_M], -1e30, tl.float32)
    total = tl.zeros([BLOCK_M], tl.float32)
    acc = tl.zeros([BLOCK_M, BLOCK_DV], tl.float32)
    for start in range(0, unmasked, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        k = tl.load(k_ptr + n[:, None].to(tl.int64) * k_strides[1] + d, mask=d < D, other=0.0)
        v = tl.load(v_ptr + n[:, None].to(tl.int64) * v_strides[1] + dv, mask=dv < Dv, other=0.0)
        top, total, acc = attend(tl.dot(q, tl.trans(k)), v, top, total, acc, scale * LOG2_E)

    for start in range(unmasked, seen_by_any, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        stored = n[:, None] < keys
        k = tl.load(k_ptr + n[:, None].to(tl.int64) * k_strides[1] + d, mask=stored & (d < D), other=0.0)
        v = tl.load(v_ptr + n[:, None].to(tl.int64) * v_strides[1] + dv, mask=stored & (dv < Dv), other=0.0)
        seen = n[None, :] < keys
        if CAUSAL:
            seen = seen & (n[None, :] <= m + keys - queries)
        scores = tl.where(seen, tl.dot(q, tl.trans(k)), float("-inf"))
        top, total, acc = attend(scores, v, top, total, acc, scale * LOG2_E)

    out = acc / tl.where(total == 0, 1.0, total)[:, None]
    tl.store(out_ptr + ((sequence * queries + m) * heads + head) * Dv + dv, out, mask=(m < queries) & (dv < Dv))


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out = q.new_empty(batch, queries, heads, Dv)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    block = tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows))
    attention_kernel[(heads, triton.cdiv(queries, block["BLOCK_M"]), batch)](
        q, k, v, out,
        q.stride(), k.stride(), v.stride(), queries, keys, heads, heads // kv_heads, D, Dv, scale,
        CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv), **block,
    )  # fmt: skip
    return out
