"""Store a new token's key and value, and attend to the cache.

As separate ops, the key, the value and `positions + 1` take three launches, and each launch moves only a few kilobytes.
Here one kernel does all three jobs.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, launcher
from scratch_reference.fusions import Part


@triton.jit
def append_kernel(
    k_ptr, v_ptr, keys_ptr, values_ptr, positions_ptr, lengths_ptr,
    k_strides, v_strides, keys_strides, values_strides, positions_stride, D,
    BLOCK_D: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    head, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    d = tl.arange(0, BLOCK_D)
    position = tl.load(positions_ptr + sequence * positions_stride)
    k = tl.load(k_ptr + sequence * k_strides[0] + head * k_strides[2] + d, mask=d < D)
    v = tl.load(v_ptr + sequence * v_strides[0] + head * v_strides[2] + d, mask=d < D)

    keys_ptr += sequence * keys_strides[0] + position * keys_strides[1] + head * keys_strides[2]
    values_ptr += sequence * values_strides[0] + position * values_strides[1] + head * values_strides[2]
    tl.store(keys_ptr + d, k, mask=d < D)
    tl.store(values_ptr + d, v, mask=d < D)
    tl.store(lengths_ptr + sequence, position + 1, mask=head == 0)


@launcher
def cached_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    keys: Tensor,
    values: Tensor,
    positions: Tensor,
    scale: float,
    *,
    decode_attention: Part,
) -> Tensor:
    """q [batch, 1, heads, D], k and v [batch, 1, kv_heads, D], the caches keys and values
    [batch, capacity, kv_heads, D], positions [batch, 1] -> [batch, 1, heads, D]
    """
    batch, _, kv_heads, D = k.shape
    lengths, overlap = positions.new_empty(batch), card_of(q).dependent_launch
    append_kernel[(kv_heads, batch)](
        k, v, keys, values, positions, lengths,
        k.stride(), v.stride(), keys.stride(), values.stride(), positions.stride(0), D,
        BLOCK_D=block_for(D), OVERLAP=overlap, launch_pdl=overlap, num_warps=1,
    )  # fmt: skip
    return decode_attention(q[:, 0], keys, values, lengths, scale)[:, None]
