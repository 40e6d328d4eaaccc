"""Likely mistakes in the steps of a mixture of experts."""

import torch

from hw_course.cases.call import Call
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference import moe


def wrong_topk(call: Call) -> Mistakes:
    scores, k = call.given.values()
    yield Mistake("tie to the higher index", call.gave(scores.shape[1] - 1 - moe.topk(scores.flip(1), k)))
    left, winners = scores, []
    for _ in range(k):
        winners.append(moe.topk(left, 1))
        left = left.scatter(1, winners[-1], -torch.inf)
    yield Mistake("repeated winner", call.gave(torch.cat(winners, dim=1)))


def wrong_counts(call: Call) -> Mistakes:
    yield Mistake("negative expert counted", call.as_if(experts=call.given["experts"].clamp(min=0)))


def wrong_denominator(call: Call) -> Mistakes:
    weights = call.given["weights"]
    total = weights.sum(dim=1)
    for denominator in (total, total.clamp(min=1e-20)):
        yield Mistake("sum not from 1e-20", call.gave(denominator, weights / denominator[:, None]))


def wrong_route(call: Call) -> Mistakes:
    logits, bias, _ = call.given.values()
    if bias is None:
        weights, experts = call.reference(logits=logits.flip(1))
        yield Mistake("tie to the higher index", call.gave(weights, logits.shape[1] - 1 - experts))


def one_slot(call: Call) -> Mistakes:
    weights = call.given["weights"]
    slots = torch.eye(weights.shape[1]).to(weights)
    yield Mistake("overwritten, not summed", any(call.as_if(weights=weights * slots[slot]) for slot in (0, -1)))
