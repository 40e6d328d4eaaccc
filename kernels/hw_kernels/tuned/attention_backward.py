"""Flash attention's backward pass for Hopper GPUs, without atomics. Other cards use the kernels in `example`.

The two kernels are those of `example`, with three changes. Tensor descriptors load the tiles, and pad them with zeros.
Only the tiles on the causal diagonal, and the ragged tile of keys, have a mask. The exponentials have base 2.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.example.attention_backward import attention_backward as portable_attention_backward
from hw_kernels.launch import describable, launcher, tiles
from hw_kernels.tuned.attention import describe, load_tile
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.pieces import LOG2_E


@triton.jit
def store_tile(tensor, sequence, head, token, tile):
    tensor.store([sequence, head, token, 0], tile.to(tensor.dtype).reshape(1, 1, tile.shape[0], tile.shape[1]))


@triton.jit
def flash_dq_kernel(
    dout, q, k, v, out, dq, lse_ptr, delta_ptr, queries, keys, scale,
    GROUP: tl.constexpr, CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    # The last queries have the most keys, so they start first, and the short programs fill the gaps at the end.
    first = (tl.num_programs(0) - 1 - tl.program_id(0)) * BLOCK_M
    head, sequence = tl.program_id(1), tl.program_id(2)
    seen_by_all, seen_by_any = keys, keys
    if CAUSAL:
        seen_by_all = tl.maximum(first + 1 + keys - queries, 0)
        seen_by_any = tl.minimum(first + BLOCK_M + keys - queries, keys)
    unmasked = seen_by_all // BLOCK_N * BLOCK_N

    m = first + tl.arange(0, BLOCK_M)
    rows = (sequence.to(tl.int64) * tl.num_programs(1) + head) * queries + m
    query, gradient = load_tile(q, sequence, head, first), load_tile(dout, sequence, head, first)
    lse = tl.load(lse_ptr + rows, mask=m < queries, other=0.0) * LOG2_E
    delta = tl.sum(gradient.to(tl.float32) * load_tile(out, sequence, head, first).to(tl.float32), axis=1)
    tl.store(delta_ptr + rows, delta, mask=m < queries)

    acc = tl.zeros(query.shape, tl.float32)
    for masked in tl.static_range(2):
        for start in range(unmasked if masked else 0, seen_by_any if masked else unmasked, BLOCK_N):
            key, value = load_tile(k, sequence, head // GROUP, start), load_tile(v, sequence, head // GROUP, start)
            scores, dp = tl.dot(query, key.T), tl.dot(gradient, value.T)
            p = tl.exp2(scores * (scale * LOG2_E) - lse[:, None])
            if masked:
                n = start + tl.arange(0, BLOCK_N)[None, :]
                seen = n < keys
                if CAUSAL:
                    seen = seen & (n <= m[:, None] + keys - queries)
                p = tl.where(seen, p, 0.0)
            acc = tl.dot((p * (dp - delta[:, None])).to(key.dtype), key, acc)
    store_tile(dq, sequence, head, first, acc * scale)


@triton.jit
def flash_dk_dv_kernel(
    dout, q, k, v, dk, dv, lse_ptr, delta_ptr, queries, keys, scale,
    GROUP: tl.constexpr, CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr,
):  # fmt: skip
    # The first keys have the most queries. Their tile is the grid's last axis, so all the long programs start first.
    kv_head, sequence, first = tl.program_id(0), tl.program_id(1), tl.program_id(2) * BLOCK_N
    begin, unmasked, end = 0, 0, tl.cdiv(queries, BLOCK_M)  # these count tiles of queries
    if CAUSAL:
        begin = tl.maximum(first + queries - keys, 0) // BLOCK_M
        unmasked = tl.minimum(tl.cdiv(tl.maximum(first + BLOCK_N - 1 + queries - keys, 0), BLOCK_M), end)

    key, value = load_tile(k, sequence, kv_head, first), load_tile(v, sequence, kv_head, first)
    dkey, dvalue = tl.zeros(key.shape, tl.float32), tl.zeros(value.shape, tl.float32)
    for masked in tl.static_range(2 if CAUSAL else 1):
        # One loop covers all the heads of the group, so the pipeline does not have to fill again for each head.
        for index in range((begin if masked else unmasked) * GROUP, (unmasked if masked else end) * GROUP):
            head, start = kv_head * GROUP + index % GROUP, index // GROUP * BLOCK_M
            m = start + tl.arange(0, BLOCK_M)
            rows = (sequence.to(tl.int64) * tl.num_programs(0) * GROUP + head) * queries + m
            query, gradient = load_tile(q, sequence, head, start), load_tile(dout, sequence, head, start)
            lse = tl.load(lse_ptr + rows, mask=m < queries, other=0.0) * LOG2_E
            delta = tl.load(delta_ptr + rows, mask=m < queries, other=0.0)

            scores_t, dp_t = tl.dot(key, query.T), tl.dot(value, gradient.T)
            p_t = tl.exp2(scores_t * (scale * LOG2_E) - lse[None, :])
            if masked:
                p_t = tl.where(first + tl.arange(0, BLOCK_N)[:, None] <= m[None, :] + keys - queries, p_t, 0.0)
            dvalue = tl.dot(p_t.to(gradient.dtype), gradient, dvalue)
            dkey = tl.dot((p_t * (dp_t - delta[None, :])).to(query.dtype), query, dkey)
    store_tile(dk, sequence, kv_head, first, dkey * scale)
    store_tile(dv, sequence, kv_head, first, dvalue)


@launcher
def attention_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, scale: float, causal: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """dout and out [batch, queries, heads, Dv], lse [batch, heads, queries] -> dq, dk and dv, shaped as q, k and v"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    dq, dk, dv = q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)
    if max(D, Dv) > 128 or not describable(dout, q, k, v, out, dq, dk, dv):
        return portable_attention_backward(dout, q, k, v, out, lse, scale, causal)
    scalars = lse.contiguous(), q.new_empty(lse.shape, dtype=torch.float32), queries, keys, scale
    tile = tables.flash_backward_tile(max(D, Dv))
    options = {"GROUP": heads // kv_heads, "CAUSAL": causal, "num_warps": tile.warps, "num_stages": tile.stages}

    block = tiles(q, BLOCK_M=(queries, tile.m), BLOCK_N=(keys, tile.n))
    m, n = block.values()
    inputs = describe(dout, m), describe(q, m), describe(k, n), describe(v, n)
    flash_dq_kernel[(triton.cdiv(queries, m), heads, batch)](
        *inputs, describe(out, m), describe(dq, m), *scalars, **options, **block
    )
    flash_dk_dv_kernel[(kv_heads, batch, triton.cdiv(keys, n))](
        *inputs, describe(dk, n), describe(dv, n), *scalars, **options, **block
    )
    return dq, dk, dv
