"""Decode attention, with the keys split among programs.

One program for each head would leave most of the card idle. So each of a head's splits takes every `splits`-th tile of
the keys, and stores its own output and log-sum-exp. A second kernel averages the splits' outputs, weighted by the
softmax of their log-sum-exps.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, launcher, tiles


@triton.jit
def split_kernel(
    q_ptr, keys_ptr, values_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, k_strides, v_strides, heads, group, D, scale,
    BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    head, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    split, splits = tl.program_id(2), tl.num_programs(2)
    keys_ptr += sequence * k_strides[0] + head // group * k_strides[2]
    values_ptr += sequence * v_strides[0] + head // group * v_strides[2]
    d = tl.arange(0, BLOCK_D)
    q = tl.load(q_ptr + sequence * q_strides[0] + head * q_strides[1] + d, mask=d < D, other=0.0).to(tl.float32)
    length = tl.load(lengths_ptr + sequence)

    top, total = -1e30, 0.0
    acc = tl.zeros([BLOCK_D], tl.float32)
    for start in range(split * BLOCK_N, length, splits * BLOCK_N):
        n = start + tl.arange(0, BLOCK_N).to(tl.int64)
        stored = (n[:, None] < length) & (d[None, :] < D)
        k = tl.load(keys_ptr + n[:, None] * k_strides[1] + d[None, :], mask=stored, other=0.0)
        v = tl.load(values_ptr + n[:, None] * v_strides[1] + d[None, :], mask=stored, other=0.0)
        scores = tl.where(n < length, tl.sum(q[None, :] * k, axis=1) * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top)
        total = total * shrink + tl.sum(p)
        acc = acc * shrink + tl.sum(p[:, None] * v, axis=0)
        top = new_top

    part = (sequence * heads + head) * splits + split  # a split without keys stores zeros and −inf
    tl.store(parts_ptr + part * D + d, acc / tl.where(total == 0, 1.0, total), mask=d < D)
    tl.store(lse_ptr + part, top + tl.log(total))


@triton.jit
def merge_kernel(
    parts_ptr, lse_ptr, out_ptr, splits, D, BLOCK_S: tl.constexpr, BLOCK_D: tl.constexpr, OVERLAP: tl.constexpr
):
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    query = tl.program_id(0).to(tl.int64)
    split, d = tl.arange(0, BLOCK_S)[:, None], tl.arange(0, BLOCK_D)
    part = query * splits + split
    lse = tl.load(lse_ptr + part, mask=split < splits, other=float("-inf"))
    parts = tl.load(parts_ptr + part * D + d[None, :], mask=(split < splits) & (d[None, :] < D), other=0.0)

    share = tl.exp(lse - tl.maximum(tl.max(lse), -1e30))  # −inf minus −inf would be NaN
    total = tl.sum(share)
    tl.store(out_ptr + query * D + d, tl.sum(share * parts, axis=0) / tl.where(total == 0, 1.0, total), mask=d < D)


def count_splits(q: Tensor, key_tiles: int) -> int:
    """Aim at four programs for each multiprocessor. A short cache is not worth the second launch."""
    batch, heads, _ = q.shape
    wanted = triton.cdiv(4 * card_of(q).processors, batch * heads)
    return 1 if key_tiles <= 8 else min(wanted, key_tiles, 64)


@launcher
def decode_attention(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    """q [batch, heads, D], keys and values [batch, capacity, kv_heads, D], lengths [batch] -> [batch, heads, D]"""
    (batch, heads, D), (_, capacity, kv_heads, _) = q.shape, keys.shape
    block, overlap = tiles(q, BLOCK_N=(capacity, 64)), card_of(q).dependent_launch
    splits = count_splits(q, triton.cdiv(capacity, block["BLOCK_N"]))
    parts, lse = q.new_empty(batch, heads, splits, D), q.new_empty(batch, heads, splits, dtype=torch.float32)
    split_kernel[(heads, batch, splits)](
        q, keys, values, lengths, parts, lse,
        q.stride(), keys.stride(), values.stride(), heads, heads // kv_heads, D, scale,
        BLOCK_D=block_for(D), OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip
    if splits == 1:
        return parts.view(q.shape)

    out = q.new_empty(q.shape)
    merge_kernel[(batch * heads,)](
        parts, lse, out, splits, D,
        BLOCK_S=block_for(splits), BLOCK_D=block_for(D), OVERLAP=overlap, launch_pdl=overlap,
    )  # fmt: skip
    return out
