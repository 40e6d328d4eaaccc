"""Attention over caches whose lengths only the device knows.

SDPA would need a mask, and it would read the unused rows, which may hold NaN. The FlashAttention kernel inside SDPA can
stop at each sequence's length, so we call that kernel directly. It needs 16-bit inputs, and Ampere or a later GPU.
Anywhere else, two batched products go through the whole cache.
"""

import torch
from torch import Tensor

from hw_kernels.library.attention_scores import attention_scores
from hw_kernels.library.common import AMPERE, generation, is_aligned
from hw_kernels.library.weighted_sum import weighted_sum

WIDEST_FLASH_HEAD = 256


def decode_attention(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    has_flash = generation(q) >= AMPERE and q.itemsize == 2 and q.shape[2] <= WIDEST_FLASH_HEAD
    attend = with_flash if has_flash and all(map(is_aligned, (q, keys, values))) else with_products
    return attend(q, keys, values, lengths, scale)


def with_flash(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    """The kernel takes all the sequences packed together, and the index at which each sequence starts."""
    batch, capacity = keys.shape[:2]
    query_starts = torch.arange(batch + 1, dtype=torch.int32, device=q.device)
    out: Tensor = torch.ops.aten._flash_attention_forward(
        q, keys.flatten(0, 1), values.flatten(0, 1), query_starts, query_starts * capacity, max_q=1, max_k=capacity,
        dropout_p=0.0, is_causal=False, return_debug_mask=False, scale=scale, seqused_k=lengths.int().contiguous(),
    )[0]  # fmt: skip
    return out.contiguous()


def with_products(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Tensor:
    unused = torch.arange(keys.shape[1], device=q.device) >= lengths[:, None]  # [batch, capacity]
    scores = attention_scores(q[:, None], keys, scale).masked_fill_(unused[:, None, None], -torch.inf)
    out = weighted_sum(scores.softmax(dim=-1), values.masked_fill(unused[:, :, None, None], 0))[:, 0]
    return out.masked_fill_(unused[:, :1, None], 0)  # a sequence with no keys gives zeros
