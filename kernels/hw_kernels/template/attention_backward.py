"""Flash attention's backward pass. It computes each tile of p again from the saved log-sum-exp, and stores none.

    p = exp(q · kᵀ · scale − lse)        dp = dout · vᵀ        delta = Σ over the channels of dout · out
    ds = p · (dp − delta)                dq = ds · k · scale   dk = dsᵀ · q · scale        dv = pᵀ · dout

dq adds up over the keys. dk and dv add up over the queries, and over the query heads that share their key head. So
there are two kernels, and in each kernel one program owns a whole sum. No atomics are needed.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. p is 0 for
every other key.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check attention_backward`. If you are stuck, add --hint or --debug.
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
    # TODO: the tensor is [batch, length, heads, width], and the tile is [len(tokens), tile.shape[1]].
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit(do_not_specialize=["queries", "keys"])
def dq_kernel(
    dout_ptr, q_ptr, k_ptr, v_ptr, out_ptr, lse_ptr, delta_ptr, dq_ptr,
    dout_strides, q_strides, k_strides, v_strides, out_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # TODO: program (i, head, sequence) owns BLOCK_M rows of dq. First compute their delta, and store it for the other
    # kernel. Then loop over the keys. lse and delta are contiguous, [batch, heads, queries].
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit(do_not_specialize=["queries", "keys"])
def dk_dv_kernel(
    dout_ptr, q_ptr, k_ptr, v_ptr, lse_ptr, delta_ptr, dk_ptr, dv_ptr,
    dout_strides, q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, BLOCK_DV: tl.constexpr,
):  # fmt: skip
    # TODO: program (j, key head, sequence) owns BLOCK_N rows of dk and of dv. Loop over the `group` query heads that
    # read this key head, and over each head's queries. Compute k · qᵀ, so that p and ds are already transposed.
    raise NotImplementedError("TODO: put your code in place of this line")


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
