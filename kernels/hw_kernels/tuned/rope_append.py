"""RoPE and two appends in one launch. The rotated keys go to the cache straight from registers."""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap
from hw_kernels.tuned.common.pieces import load_rotated


@triton.jit
def rope_append_kernel(
    qk_ptr, v_ptr, cos_ptr, sin_ptr, keys_ptr, values_ptr, rows_ptr, out_ptr,
    qk_strides, v_strides, angle_strides, keys_strides, values_strides,
    HEADS: tl.constexpr, KV_HEADS: tl.constexpr, D: tl.constexpr, PAIRS: tl.constexpr,
    BLOCK_H: tl.constexpr, BLOCK_D: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """One program owns one token. HEADS counts the query heads and the key heads together."""
    token, head, d = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_H)[:, None], tl.arange(0, BLOCK_D)[None, :]
    kv_head, inside = head - (HEADS - KV_HEADS), (head < HEADS) & (d < D)
    is_key = inside & (kv_head >= 0)
    make_way_and_wait(OVERLAP)
    row = tl.load(rows_ptr + token).to(tl.int64)
    v = tl.load(v_ptr + token * v_strides[0] + kv_head * v_strides[1] + d, mask=is_key, other=0.0)
    cos_ptr += token * angle_strides[0]
    sin_ptr += token * angle_strides[1]
    qk = load_rotated(qk_ptr + token * qk_strides[0] + head * qk_strides[1], d, inside, cos_ptr, sin_ptr, PAIRS)

    tl.store(out_ptr + (token * HEADS + head) * D + d, qk, mask=inside)
    tl.store(keys_ptr + row * keys_strides[0] + kv_head * keys_strides[1] + d, qk, mask=is_key)
    tl.store(values_ptr + row * values_strides[0] + kv_head * values_strides[1] + d, v, mask=is_key)


@launcher
def rope_append(qk: Tensor, v: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, rows: Tensor) -> Tensor:
    """qk [tokens, heads + kv_heads, D], v [tokens, kv_heads, D], keys and values [any, kv_heads, D] -> qk's shape"""
    (tokens, heads, D), out = qk.shape, qk.new_empty(qk.shape)
    rope_append_kernel[(tokens,)](
        qk, v, cos, sin, keys, values, rows, out,
        qk.stride(), v.stride(), (cos.stride(0), sin.stride(0)), keys.stride(), values.stride(),
        HEADS=heads, KV_HEADS=v.shape[1], D=D, PAIRS=cos.shape[1],
        BLOCK_H=triton.next_power_of_2(heads), BLOCK_D=block_for(D), **overlap(qk),
    )  # fmt: skip
    return out
