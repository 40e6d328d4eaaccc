"""Likely mistakes of the workshops' ops."""

import torch
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.cases.mistakes.attention import Faulty
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference.attention import softmax


def wrong_split(call: Call) -> Mistakes:
    (qkv, heads, kv_heads), (q, k, v) = call.given.values(), call.reference()
    yield Mistake("reshaped, not moved", call.gave(*(x.transpose(1, 2).reshape(x.shape) for x in (q, k, v))))
    for keys, values in (v, k), (k, k), (q[:, :kv_heads], q[:, :kv_heads]):
        yield Mistake("wrong segment", call.gave(q, keys, values))
    if heads == kv_heads:
        yield Mistake("wrong segment", call.gave(*qkv.unflatten(2, (heads, 3, -1)).transpose(1, 2).unbind(3)))


def wrong_gradient(call: Call) -> Mistakes:
    dy, x, weight, eps = call.given.values()
    g, r = dy * weight, torch.rsqrt(x.square().mean(dim=-1, keepdim=True) + eps)

    def dx(in_mean: Tensor = g) -> Tensor:
        return r * (g - x * r * (in_mean * x * r).mean(dim=-1, keepdim=True))

    unweighted = call.reference(weight=torch.ones_like(weight))
    yield Mistake("r held constant", call.gave(r * g))
    yield Mistake("weight misplaced", call.gave(dx(in_mean=dy)))
    yield Mistake("weight misplaced", call.gave(weight * unweighted[0]))
    yield Mistake("weight misplaced", call.gave(dx(), call.reference(dy=g)[1]))
    yield ignored("weight", call.gave(*unweighted))


def wrong_merge(call: Call) -> Mistakes:
    (partial, lse), (out, merged) = call.given.values(), call.reference()
    yield Mistake("parts weighted equally", call.gave(partial.mean(dim=1)) or call.gave(partial.sum(dim=1)))
    yield Mistake("empty part read", call.gave((softmax(lse)[..., None] * partial).sum(dim=1), merged))
    yield Mistake("maximum not added back", call.gave(out, merged - lse.amax(dim=1)))
    for stand_in in (torch.inf, 0, -1e30):
        yield Mistake("merged from nothing", call.gave(out, merged.where(merged.isfinite(), stand_in)))


def wrong_wide_softmax(call: Call) -> Mistakes:
    x = call.given["x"]
    for block in call.blocks:
        pieces = [softmax(piece) for piece in x.split(block, dim=-1)]
        yield Mistake("a softmax for each block", call.gave(torch.cat(pieces, dim=-1)))
        yield Mistake("sum not shrunk", call.gave(Faulty(block, stale_total=True).softmax(x)))
        weights, last = (x - x.amax(dim=-1, keepdim=True)).exp(), (x.shape[-1] - 1) // block * block
        yield Mistake("= for +=", call.gave(weights / weights[..., last:].sum(dim=-1, keepdim=True)))
