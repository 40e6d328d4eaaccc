"""What the routing steps, the library's GEMM and sparse attention would give if they had a known mistake."""

import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from scratch_reference import caching, dense, moe, sparse

Suspects = Iterator[tuple[str, Sequence[Tensor]]]


def topk(blocks: Sequence[int], scores: Tensor, k: int) -> Suspects:
    yield "tie to the higher index", [scores.shape[1] - 1 - moe.topk(scores.flip(1), k)]
    left, winners = scores, []
    for _ in range(k):
        winners.append(moe.topk(left, 1))
        left = left.scatter(1, winners[-1], -torch.inf)
    yield "repeated winner", [torch.cat(winners, dim=1)]
    for block in blocks:
        yield "padding counted", [moe.topk(F.pad(scores, (0, -scores.shape[1] % block)), k)]


def group_count(blocks: Sequence[int], experts: Tensor, num_experts: int) -> Suspects:
    yield "negative expert counted", [moe.group_count(experts.clamp(min=0), num_experts)]
    for block in blocks:
        yield "padding counted", [moe.group_count(F.pad(experts.flatten(), (0, -experts.numel() % block)), num_experts)]


def normalize_weights(blocks: Sequence[int], weights: Tensor) -> Suspects:
    total = weights.sum(dim=1)
    for denominator in (total, total.clamp(min=1e-20)):
        yield "sum not from 1e-20", [denominator, weights / denominator[:, None]]


def gemm_nt(blocks: Sequence[int], a: Tensor, b: Tensor, c: Tensor | None, out_dtype: torch.dtype | None) -> Suspects:
    product = dense.gemm_nt(a, b)
    if c is not None:
        yield "argument ignored:`c`", [product]
        yield "rounded before the sum:`c`", [product + c.bfloat16()]
        yield "rounded before the sum:the product", [product.bfloat16() + c]
    k = torch.arange(b.shape[1], device=b.device)
    for block in blocks:
        yield "= for +=", [dense.gemm_nt(a, b * (k // block == (len(k) - 1) // block), c)]
        yield "first tile only", [dense.gemm_nt(a, b * (k < block), c)]


def mla_decode(blocks: Sequence[int], **given: Any) -> Suspects:
    out, lse = caching.mla_decode(**given)
    yield "base-2 statistics", [out, lse / math.log(2)]
    yield "statistics of no key", [out, lse.where(lse.isfinite(), -torch.inf)]


def sparse_mla_prefill(blocks: Sequence[int], **given: Any) -> Suspects:
    def but(**changes: Any) -> Sequence[Tensor]:
        return sparse.sparse_mla_prefill(**given | changes)

    (out, top, lse), kv, sink = but(), given["kv"], given["sink"]
    yield "base-2 statistics", [out, top, lse / math.log(2)]
    yield "base-2 statistics", [out, top / math.log(2), lse / math.log(2)]
    yield "statistics of no key", [out, top, lse.where(lse.isfinite(), -torch.inf)]
    yield "statistics of no key", [out, top.clamp(min=-1e30), lse]
    if given["lengths"] is not None:
        yield "argument ignored:`lengths`", but(lengths=None)[:1]
    if sink is not None:
        yield "argument ignored:`sink`", but(sink=None)
        yield "sink in the statistics", [out, top, lse.logaddexp(sink)]

    for block in blocks:
        indices = F.pad(given["indices"], (0, -given["indices"].shape[1] % block), value=-1)
        invalid = (indices < 0) | (indices >= len(kv))
        yield "invalid index loaded", [out.masked_fill(invalid.any(dim=1)[:, None, None], torch.nan), top, lse]
        yield "padding counted", but(kv=F.pad(kv, (0, 0, 0, 1)), indices=indices.masked_fill(invalid, len(kv)))


BY_OP: dict[str, Callable[..., Suspects]] = {
    each.__name__: each for each in (topk, group_count, normalize_weights, gemm_nt, mla_decode, sparse_mla_prefill)
}


def production_suspects(op: str, given: dict[str, Any], blocks: Sequence[int]) -> Suspects:
    if op in BY_OP:
        yield from BY_OP[op](blocks, **given)
