"""Split heads: unpack the queries, keys and values that one matmul made, and put each head's tokens together.

A token's row holds `heads` query heads, then `kv_heads` key heads, then `kv_heads` value heads, each D wide. We call
each of these heads a segment. The input is ordered by token, and may be any view. The outputs are ordered by head. The
kernel computes only addresses, and each element is read once and written once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles


@triton.jit
def split_heads_kernel(
    qkv_ptr, q_ptr, k_ptr, v_ptr,
    qkv_strides, tokens, heads, kv_heads, D,
    BLOCK_T: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (i, segment, sequence) copies BLOCK_T tokens of one segment. Compute the load offsets from the
    # input's strides, and the store offsets from the output's shape. An `if` on the segment can choose the output.
    segment, sequence = tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    token = tl.program_id(0).to(tl.int64) * BLOCK_T + tl.arange(0, BLOCK_T)[:, None]
    d = tl.arange(0, BLOCK_D)[None, :]
    inside = (token < tokens) & (d < D)
    offsets = sequence * qkv_strides[0] + token * qkv_strides[1] + segment * D + d
    tile = tl.load(qkv_ptr + offsets, mask=inside, other=0.0)

    if segment < heads:
        out_ptr, head, count = q_ptr, segment, heads
    elif segment < heads + kv_heads:
        out_ptr, head, count = k_ptr, segment - heads, kv_heads
    else:
        out_ptr, head, count = v_ptr, segment - heads - kv_heads, kv_heads
    tl.store(out_ptr + ((sequence * count + head) * tokens + token) * D + d, tile, mask=inside)
    # END SOLUTION


@launcher
def split_heads(qkv: Tensor, heads: int, kv_heads: int) -> tuple[Tensor, Tensor, Tensor]:
    """qkv [batch, tokens, segments · D] -> q [batch, heads, tokens, D], k and v [batch, kv_heads, tokens, D]"""
    batch, tokens, segments, D = qkv.unflatten(2, (heads + 2 * kv_heads, -1)).shape
    q, k, v = (qkv.new_empty(batch, count, tokens, D) for count in (heads, kv_heads, kv_heads))
    grid = lambda meta: (triton.cdiv(tokens, meta["BLOCK_T"]), segments, batch)
    block = tiles(qkv, BLOCK_T=(tokens, 32))
    split_heads_kernel[grid](qkv, q, k, v, qkv.stride(), tokens, heads, kv_heads, D, BLOCK_D=block_for(D), **block)
    return q, k, v
