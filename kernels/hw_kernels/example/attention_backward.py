"""Flash attention's backward pass. It computes each tile of p again from the saved log-sum-exp, and stores none.

    p = exp(q · kᵀ · scale − lse)        dp = dout · vᵀ        delta = Σ over the channels of dout · out
    ds = p · (dp − delta)                dq = ds · k · scale   dk = dsᵀ · q · scale        dv = pᵀ · dout

dq adds up over the keys. dk and dv add up over the queries, and over the query heads that share their key head. So
there are two kernels, and in each kernel one program owns a whole sum. No atomics are needed.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. p is 0 for
every other key.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit
def load_head(ptr, strides, sequence, head, tokens, length, width, BLOCK: tl.constexpr):
    """Some tokens of one head of a tensor [batch, length, heads, width] -> [len(tokens), BLOCK], padded with zeros"""
    t, d = tokens[:, None].to(tl.int64), tl.arange(0, BLOCK)[None, :]
    offsets = sequence * strides[0] + t * strides[1] + head * strides[2] + d
    return tl.load(ptr + offsets, mask=(t < length) & (d < width), other=0.0)


@triton.jit
def store_head(ptr, tile, sequence, head, tokens, length, heads, width):
    """The opposite of `load_head`, for a contiguous tensor."""
    # SOLUTION: the tensor is [batch, length, heads, width], and the tile is [len(tokens), tile.shape[1]].
    t, d = tokens[:, None], tl.arange(0, tile.shape[1])[None, :]
    tl.store(ptr + ((sequence * length + t) * heads + head) * width + d, tile, mask=(t < length) & (d < width))
    # END SOLUTION


@triton.jit(do_not_specialize=["queries", "keys"])
def dq_kernel(
    dout_ptr, q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr, delta_ptr, dq_ptr,
    dout_strides, q_strides, k_strides, v_strides, out_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, head, sequence) owns BLOCK_M rows of dq. First compute their delta, and store it for the
    # other kernel. Then loop over the keys. lse and delta are contiguous, [batch, heads, queries].
    head, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    q = load_head(q_ptr, q_strides, sequence, head, m, queries, D, BLOCK_D)
    dout = load_head(dout_ptr, dout_strides, sequence, head, m, queries, Dv, BLOCK_DV)
    out = load_head(out_ptr, out_strides, sequence, head, m, queries, Dv, BLOCK_DV)
    rows = (sequence * heads + head) * queries + m
    lse = tl.load(lse_ptr + rows, mask=m < queries, other=0.0)
    delta = tl.sum(dout.to(tl.float32) * out.to(tl.float32), axis=1)
    tl.store(delta_ptr + rows, delta, mask=m < queries)

    end = keys
    if CAUSAL:
        end = tl.minimum(keys, (tl.program_id(0) + 1) * BLOCK_M + keys - queries)  # later tiles are fully masked
    dq = tl.zeros([BLOCK_M, BLOCK_D], tl.float32)
    for start in range(0, end, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        k = load_head(k_ptr, k_strides, sequence, head // group, n, keys, D, BLOCK_D)
        v = load_head(v_ptr, v_strides, sequence, head // group, n, keys, Dv, BLOCK_DV)
        seen = n[None, :] < keys
        if CAUSAL:
            seen = seen & (n[None, :] <= m[:, None] + keys - queries)
        p = tl.where(seen, tl.exp(tl.dot(q, tl.trans(k)) * scale - lse[:, None]), 0.0)
        ds = p * (tl.dot(dout, tl.trans(v)) - delta[:, None])
        dq = tl.dot(ds.to(k.dtype), k, dq)
    store_head(dq_ptr, dq * scale, sequence, head, m, queries, heads, D)
    # END SOLUTION


@triton.jit(do_not_specialize=["queries", "keys"])
def dk_dv_kernel(
    dout_ptr, q_ptr, k_ptr, v_ptr, lse_ptr, delta_ptr, dk_ptr, dv_ptr,
    dout_strides, q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (j, key head, sequence) owns BLOCK_N rows of dk and of dv. Loop over the `group` query heads
    # that read this key head, and over each head's queries. Compute k · qᵀ, so that p and ds are already transposed.
    kv_head, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    n = tl.program_id(0) * BLOCK_N + tl.arange(0, BLOCK_N)
    k = load_head(k_ptr, k_strides, sequence, kv_head, n, keys, D, BLOCK_D)
    v = load_head(v_ptr, v_strides, sequence, kv_head, n, keys, Dv, BLOCK_DV)

    first = 0
    if CAUSAL:
        first = tl.maximum(0, tl.program_id(0) * BLOCK_N + queries - keys)  # earlier queries see none of these keys
    dk, dv = tl.zeros([BLOCK_N, BLOCK_D], tl.float32), tl.zeros([BLOCK_N, BLOCK_DV], tl.float32)
    for member in range(group):
        head = kv_head * group + member
        for start in range(first, queries, BLOCK_M):
            m = start + tl.arange(0, BLOCK_M)
            q = load_head(q_ptr, q_strides, sequence, head, m, queries, D, BLOCK_D)
            dout = load_head(dout_ptr, dout_strides, sequence, head, m, queries, Dv, BLOCK_DV)
            rows = (sequence * heads + head) * queries + m
            lse = tl.load(lse_ptr + rows, mask=m < queries, other=0.0)
            delta = tl.load(delta_ptr + rows, mask=m < queries, other=0.0)

            p_t = tl.exp(tl.dot(k, tl.trans(q)) * scale - lse[None, :])
            if CAUSAL:
                p_t = tl.where(n[:, None] <= m[None, :] + keys - queries, p_t, 0.0)
            ds_t = p_t * (tl.dot(v, tl.trans(dout)) - delta[None, :])
            dv = tl.dot(p_t.to(dout.dtype), dout, dv)
            dk = tl.dot(ds_t.to(q.dtype), q, dk)
    store_head(dk_ptr, dk * scale, sequence, kv_head, n, keys, heads // group, D)
    store_head(dv_ptr, dv, sequence, kv_head, n, keys, heads // group, Dv)
    # END SOLUTION


@launcher
def attention_backward(
    dout: Tensor, q: Tensor, k: Tensor, v: Tensor, out: Tensor, lse: Tensor, scale: float, causal: bool = False
) -> tuple[Tensor, Tensor, Tensor]:
    """dout and out [batch, queries, heads, Dv], lse [batch, heads, queries] -> dq, dk and dv, shaped as q, k and v"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    dq, dk, dv = q.new_empty(q.shape), k.new_empty(k.shape), v.new_empty(v.shape)
    lse, delta = lse.contiguous(), q.new_empty(lse.shape, dtype=torch.float32)
    strides = dout.stride(), q.stride(), k.stride(), v.stride()
    sizes = queries, keys, heads, heads // kv_heads, D, Dv
    rows = max(16, min(64, 8192 // (block_for(D) * q.itemsize)))  # many tiles of 8 KB must fit in shared memory
    block = tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows))
    constants = {"CAUSAL": causal, "BLOCK_D": block_for(D), "BLOCK_DV": block_for(Dv), **block}

    grid = lambda meta: (triton.cdiv(queries, meta["BLOCK_M"]), heads, batch)
    dq_kernel[grid](dout, q, k, v, out, lse, delta, dq, *strides, out.stride(), *sizes, scale, **constants)
    grid = lambda meta: (triton.cdiv(keys, meta["BLOCK_N"]), kv_heads, batch)
    dk_dv_kernel[grid](dout, q, k, v, lse, delta, dk, dv, *strides, *sizes, scale, **constants)
    return dq, dk, dv
