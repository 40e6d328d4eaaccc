"""What the workshops' ops would give if they had a known mistake."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.check.attention_suspects import Faulty
from scratch_reference import workshops
from scratch_reference.attention import softmax

Suspects = Iterator[tuple[str, Sequence[Tensor]]]


def split_heads(blocks: Sequence[int], qkv: Tensor, heads: int, kv_heads: int) -> Suspects:
    q, k, v = workshops.split_heads(qkv, heads, kv_heads)
    yield "reshaped, not moved", [x.transpose(1, 2).reshape(x.shape) for x in (q, k, v)]
    for keys, values in (v, k), (k, k), (q[:, :kv_heads], q[:, :kv_heads]):
        yield "wrong segment", [q, keys, values]
    if heads == kv_heads:
        yield "wrong segment", qkv.unflatten(2, (heads, 3, -1)).transpose(1, 2).unbind(3)


def rms_norm_backward(blocks: Sequence[int], dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> Suspects:
    width, g = len(weight), dy * weight

    def dx(squares_over: float = width, products_over: float = width, in_mean: Tensor = g) -> Tensor:
        r = torch.rsqrt(x.square().sum(dim=-1, keepdim=True) / squares_over + eps)
        return r * (g - x * r * (in_mean * x * r).sum(dim=-1, keepdim=True) / products_over)

    unweighted = workshops.rms_norm_backward(dy, x, torch.ones_like(weight), eps)
    yield "r held constant", [dx(products_over=torch.inf)]
    yield "weight misplaced", [dx(in_mean=dy)]
    yield "weight misplaced", [weight * unweighted[0]]
    yield "weight misplaced", [dx(), workshops.rms_norm_backward(g, x, weight, eps)[1]]
    yield "argument ignored:`weight`", unweighted
    for block in set(blocks) - {width}:
        yield from (("divided by BLOCK", [dx(*over)]) for over in [(block, block), (block, width), (width, block)])


def merge_attention(blocks: Sequence[int], partial: Tensor, lse: Tensor) -> Suspects:
    out, merged = workshops.merge_attention(partial, lse)
    yield "parts weighted equally", [partial.mean(dim=1)]
    yield "parts weighted equally", [partial.sum(dim=1)]
    yield "empty part read", [(softmax(lse)[..., None] * partial).sum(dim=1), merged]
    yield "maximum not added back", [out, merged - lse.amax(dim=1)]
    yield "merged from nothing", [out, merged.where(merged.isfinite(), torch.inf)]
    yield "merged from nothing", [out, merged.where(merged.isfinite(), 0)]
    yield "merged from nothing", [out, merged.clamp(min=-1e30)]
    for block in blocks:
        spare = -lse.shape[1] % block
        yield "padding counted", workshops.merge_attention(F.pad(partial, (0, 0, 0, spare)), F.pad(lse, (0, spare)))


def wide_softmax(blocks: Sequence[int], x: Tensor) -> Suspects:
    for block in blocks:
        yield "a softmax for each block", [torch.cat([softmax(piece) for piece in x.split(block, dim=-1)], dim=-1)]
        yield "padding counted", [Faulty(block, padding_scores_zero=True).softmax(x)]
        yield "sum not shrunk", [Faulty(block, stale_total=True).softmax(x)]
        weights, last = (x - x.amax(dim=-1, keepdim=True)).exp(), (x.shape[-1] - 1) // block * block
        yield "= for +=", [weights / weights[..., last:].sum(dim=-1, keepdim=True)]


BY_OP: dict[str, Callable[..., Suspects]] = {
    each.__name__: each for each in (split_heads, rms_norm_backward, merge_attention, wide_softmax)
}


def workshop_suspects(op: str, given: dict[str, Any], blocks: Sequence[int]) -> Suspects:
    if op in BY_OP:
        yield from BY_OP[op](blocks, **given)
