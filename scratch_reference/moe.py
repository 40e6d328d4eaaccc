"""A mixture of experts in five steps: route, map, expand, multiply, reduce.

Each token has a few slots, and each slot names an expert. Sorting the slots by expert gives every expert one range of
consecutive rows, so each expert needs only one matrix product.
"""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from scratch_reference.precision import widen


class Routing(NamedTuple):
    """How a model chooses its experts."""

    top_k: int
    sigmoid: bool = False  # If true, score each expert separately (DeepSeek-V3). If false, use a softmax.
    groups: int = 1  # The experts form this many equal groups.
    top_groups: int = 1  # A token chooses experts only from this many of its best groups.
    normalize: bool = False  # If true, make the chosen weights sum to one.
    scale: float = 1.0  # The chosen weights are multiplied by this, after any normalisation.
    shared: int = 0  # This many experts take every token with weight 1. They are numbered after the routed experts.


def topk(scores: Tensor, k: int) -> Tensor:
    """The indices of each row's k largest scores. The largest comes first, and the lower index wins a tie.

    fp32 scores [tokens, experts] -> int64 [tokens, k]

    −inf is a score like any other, so a row's indices are distinct even if fewer than k of its scores are finite.
    """
    if k > scores.shape[1]:
        raise ValueError(f"topk cannot choose {k} of {scores.shape[1]} scores")
    return scores.argsort(dim=1, descending=True, stable=True)[:, :k].contiguous()


def normalize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    """Divide each token's weights by their sum. The sum starts from 1e-20, so that a row of zeros stays zeros.

    fp32 weights [tokens, slots] -> the denominators [tokens], and weights [tokens, slots]
    """
    denominator = weights.new_full((len(weights),), 1e-20)
    for slot in weights.unbind(dim=1):
        denominator = denominator + slot
    return denominator, weights / denominator[:, None]


def route(
    logits: Tensor,
    bias: Tensor | None,
    routing: Routing,
    *,
    topk: Callable[..., Tensor] = topk,
    normalize_weights: Callable[..., tuple[Tensor, Tensor]] = normalize_weights,
) -> tuple[Tensor, Tensor]:
    """Choose each token's experts. The best comes first, the lower index wins a tie, and shared experts come last.

    fp32 logits [tokens, experts], bias [experts] -> fp32 weights [tokens, slots], int32 experts [tokens, slots]

    A token has top_k + shared slots.

    The bias affects which experts are chosen, but not their weights. A group's score is the score of its best expert.
    With sigmoid scores, a group's score is the sum of its best two scores.
    """
    tokens, routed = logits.shape
    scores = logits.sigmoid() if routing.sigmoid else logits.softmax(dim=-1)
    merit = scores if bias is None else scores + bias
    if routing.groups > 1:
        grouped = merit.unflatten(1, (routing.groups, -1))
        group_merit = grouped.sort(dim=2, descending=True).values[..., : 2 if routing.sigmoid else 1].sum(dim=2)
        closed = torch.ones_like(group_merit, dtype=torch.bool).scatter(1, topk(group_merit, routing.top_groups), 0)
        merit = grouped.masked_fill(closed[..., None], -torch.inf).flatten(1)

    experts = topk(merit, routing.top_k)
    weights = scores.gather(1, experts)
    if routing.normalize:
        _, weights = normalize_weights(weights)

    shared = torch.arange(routed, routed + routing.shared, device=logits.device).expand(tokens, -1)
    return torch.cat([weights * routing.scale, torch.ones_like(shared)], 1), torch.cat([experts, shared], 1).int()


def group_count(experts: Tensor, num_experts: int) -> Tensor:
    """Count the slots that name each expert. A negative number means no expert.

    int32 or int64 experts [tokens, slots] -> int32 [num_experts]
    """
    return (experts.flatten() == torch.arange(num_experts, device=experts.device)[:, None]).sum(dim=1).int()


def moe_map(
    experts: Tensor, num_experts: int, *, group_count: Callable[..., Tensor] = group_count
) -> tuple[Tensor, Tensor, Tensor]:
    """Give every slot a row, so that expert 0's rows come first, then expert 1's, with no gaps.

    experts [tokens, slots] -> positions [tokens, slots], starts [num_experts], counts [num_experts], all int32

    An expert's rows may be in any order. A slot whose expert is −1 is dropped, and its position is −1.
    """
    flat, counts = experts.flatten(), group_count(experts, num_experts)
    rank = flat.where(flat >= 0, num_experts).argsort(stable=True).argsort()
    positions = rank.where(flat >= 0, -1).view(experts.shape)
    return positions.int(), (counts.cumsum(dim=0) - counts).int(), counts


def moe_expand(x: Tensor, positions: Tensor) -> Tensor:
    """Copy each token to its slots' rows. Rows that no slot names may hold anything.

    x [tokens, width], positions [tokens, slots] -> [tokens × slots, width]
    """
    rows = x.new_zeros(positions.numel() + 1, x.shape[1])  # dropped slots land in the spare last row
    rows[positions] = x[:, None]
    return rows[:-1]


def grouped_linear(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """Multiply counts[e] rows, from row starts[e] on, by expert e's matrix. Other rows may hold anything.

    x [rows, K], weight [experts, N, K], starts and counts [experts] -> [rows, N]
    """
    out = x.new_zeros(len(x), weight.shape[1])
    for expert, (start, count) in enumerate(zip(starts.tolist(), counts.tolist(), strict=True)):
        if count:
            out[start : start + count] = x[start : start + count] @ weight[expert].T
    return out


def masked_grouped_linear(x: Tensor, weight: Tensor, counts: Tensor) -> Tensor:
    """Every expert has `room` rows, and uses only the first counts[e] rows. The other rows may hold anything.

    x [experts, room, K], weight [experts, N, K], counts [experts] -> [experts, room, N]
    """
    used = torch.arange(x.shape[1], device=x.device) < counts[:, None]
    return x.where(used[..., None], 0) @ weight.mT


def moe_reduce(y: Tensor, positions: Tensor, weights: Tensor, residual: Tensor | None = None) -> Tensor:
    """out[t] = residual[t] + Σ weights[t, slot] · y[positions[t, slot]], over the slots that were not dropped.

    y [rows, width], positions and fp32 weights [tokens, slots], residual [tokens, width] -> [tokens, width]
    """
    rows = widen(y[positions]).where(positions[..., None] >= 0, 0)  # [tokens, slots, width]
    out = (rows * weights[..., None]).sum(dim=1)
    if residual is not None:
        out = out + residual
    return out.to(y.dtype)
