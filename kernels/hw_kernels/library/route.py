"""Choose the experts with a stable sort. `torch.topk` may give a tie to either index, so it cannot be used here."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.library.normalize_weights import normalize_weights
from scratch_reference.moe import Routing


def route(logits: Tensor, bias: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    tokens, routed = logits.shape
    scores = logits.sigmoid() if routing.sigmoid else logits.softmax(dim=1)
    merit = scores if bias is None else scores + bias
    if routing.groups > 1:
        merit = in_best_groups(merit, routing)

    best, experts = (each[:, : routing.top_k] for each in merit.sort(dim=1, descending=True, stable=True))
    weights = best if merit is scores else scores.gather(1, experts)
    if routing.normalize:
        _, weights = normalize_weights(weights)
    if routing.scale != 1:
        weights = weights * routing.scale
    if routing.shared:
        shared = torch.arange(routed, routed + routing.shared, device=logits.device).expand(tokens, -1)
        weights, experts = F.pad(weights, (0, routing.shared), value=1), torch.cat([experts, shared], dim=1)
    return weights.contiguous(), experts.int()


def in_best_groups(merit: Tensor, routing: Routing) -> Tensor:
    """Give a merit of −inf to every expert outside the token's best groups."""
    grouped = merit.unflatten(1, (routing.groups, -1))
    group_merit = grouped.topk(min(2 if routing.sigmoid else 1, grouped.shape[2])).values.sum(dim=2)
    closed = group_merit.argsort(dim=1, descending=True, stable=True)[:, routing.top_groups :]
    return grouped.scatter(1, closed[..., None].expand(-1, -1, grouped.shape[2]), -torch.inf).flatten(1)
