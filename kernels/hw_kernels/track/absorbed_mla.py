"""A decode step of MLA, with two launches before the attention in place of eight.

One kernel makes the cache's new row, and another kernel makes the query. Each kernel writes the two parts of its result
side by side, so no `torch.cat` is needed.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, launcher, whole_rows
from scratch_reference.fusions import Part


@triton.jit
def rotate(x_ptr, cos_ptr, sin_ptr, out_ptr, pairs, BLOCK_P: tl.constexpr):
    """RoPE on one row. Pair i is the channels 2i and 2i + 1."""
    i = tl.arange(0, BLOCK_P)
    cos, sin = tl.load(cos_ptr + i, mask=i < pairs), tl.load(sin_ptr + i, mask=i < pairs)
    a, b = tl.load(x_ptr + 2 * i, mask=i < pairs), tl.load(x_ptr + 2 * i + 1, mask=i < pairs)
    tl.store(out_ptr + 2 * i, a * cos - b * sin, mask=i < pairs)
    tl.store(out_ptr + 2 * i + 1, b * cos + a * sin, mask=i < pairs)


@triton.jit
def new_row_kernel(
    kv_ptr, gain_ptr, cos_ptr, sin_ptr, cache_ptr, table_ptr, positions_ptr, lengths_ptr,
    kv_stride, cos_stride, sin_stride, cache_strides, table_stride, positions_stride, page_size, latent, pairs, eps,
    BLOCK_L: tl.constexpr, BLOCK_P: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """One program stores one sequence's [normalised latent | rotated key], and that sequence's new length."""
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    sequence, c = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK_L)
    kv_ptr += sequence * kv_stride
    x = tl.load(kv_ptr + c, mask=c < latent, other=0.0).to(tl.float32)
    gain = tl.load(gain_ptr + c, mask=c < latent, other=0.0)
    position = tl.load(positions_ptr + sequence * positions_stride)
    page = tl.load(table_ptr + sequence * table_stride + position // page_size).to(tl.int64)

    row_ptr = cache_ptr + page * cache_strides[0] + position % page_size * cache_strides[1]
    cos_ptr += sequence * cos_stride
    sin_ptr += sequence * sin_stride
    rotate(kv_ptr + latent, cos_ptr, sin_ptr, row_ptr + latent, pairs, BLOCK_P)
    tl.store(row_ptr + c, x * tl.rsqrt(tl.sum(x * x) / latent + eps) * gain, mask=c < latent)
    tl.store(lengths_ptr + sequence, position + 1)


@triton.jit
def query_kernel(
    q_ptr, cos_ptr, sin_ptr, key_up_ptr, query_ptr,
    q_strides, cos_stride, sin_stride, key_up_strides, query_strides, latent, nope, pairs,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, BLOCK_P: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """Program (j, head, sequence) makes block j of the query's latent part. One more program makes the rotary part."""
    j, head, sequence = tl.program_id(0), tl.program_id(1).to(tl.int64), tl.program_id(2).to(tl.int64)
    n, k = j * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w_ptrs = key_up_ptr + head * key_up_strides[0] + n[:, None] * key_up_strides[1] + k
    w = tl.load(w_ptrs, mask=(n[:, None] < latent) & (k < nope), other=0.0)
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    q_ptr += sequence * q_strides[0] + head * q_strides[2]
    query_ptr += sequence * query_strides[0] + head * query_strides[2]
    if j * BLOCK_N < latent:
        x = tl.load(q_ptr + k, mask=k < nope, other=0.0).to(tl.float32)
        tl.store(query_ptr + n, tl.sum(w * x, axis=1), mask=n < latent)
    else:
        cos_row, sin_row = cos_ptr + sequence * cos_stride, sin_ptr + sequence * sin_stride
        rotate(q_ptr + nope, cos_row, sin_row, query_ptr + latent, pairs, BLOCK_P)


@launcher
def absorbed_mla(
    q: Tensor,
    kv: Tensor,
    gain: Tensor,
    eps: float,
    cos: Tensor,
    sin: Tensor,
    key_up: Tensor,
    value_up: Tensor,
    cache: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    head_linear: Part,
    mla_decode: Callable[..., tuple[Tensor, Tensor]],
) -> Tensor:
    """q [batch, 1, heads, nope + rope], kv [batch, 1, latent + rope], gain [latent], cos and sin [batch, 1, rope / 2],
    key_up [heads, latent, nope], value_up [heads, Dv, latent], cache [pages, page_size, latent + rope],
    positions [batch, 1] -> [batch, 1, heads, Dv]
    """
    batch, (heads, latent, nope), pairs = len(q), key_up.shape, cos.shape[-1]
    lengths, overlap = positions.new_empty(batch), card_of(q).dependent_launch
    new_row_kernel[(batch,)](
        kv, gain, cos, sin, cache, block_table, positions, lengths,
        kv.stride(0), cos.stride(0), sin.stride(0), cache.stride(), block_table.stride(0), positions.stride(0),
        cache.shape[1], latent, pairs, eps,
        BLOCK_L=block_for(latent), BLOCK_P=block_for(pairs), OVERLAP=overlap, launch_pdl=overlap,
    )  # fmt: skip

    query, block = q.new_empty(batch, 1, heads, latent + 2 * pairs), whole_rows(key_up, 8)
    query_kernel[(triton.cdiv(latent, block["BLOCK_N"]) + 1, heads, batch)](
        q, cos, sin, key_up, query,
        q.stride(), cos.stride(0), sin.stride(0), key_up.stride(), query.stride(), latent, nope, pairs,
        BLOCK_P=block_for(pairs), OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip

    mixed, _ = mla_decode(query, cache, block_table, lengths, scale, latent)
    return head_linear(mixed[:, 0], value_up)[:, None]
