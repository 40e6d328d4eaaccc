"""Likely mistakes of the backward passes, the loss and the optimiser."""

import math
from collections.abc import Sequence
from itertools import product

import torch
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.cases.mistakes.attention import Faulty
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference.attention import attention_scores

LN_2 = math.log(2)


def gave_some(call: Call, wrong: Sequence[Tensor]) -> bool:
    """Whether each output is either right or as in `wrong`. A slip is often made in only one of an op's kernels."""
    return any(call.gave(*outputs) for outputs in product(*zip(call.reference(), wrong, strict=True)))


def wrong_swiglu_gradient(call: Call) -> Mistakes:
    dy, (gate, up) = call.given["dy"], call.given["x"].chunk(2, dim=-1)
    s, (dgate, dup) = torch.sigmoid(gate), call.reference()[0].chunk(2, dim=-1)
    for slope in s, gate * s * (1 - s), s * (1 - s):
        yield Mistake("product rule", call.gave(torch.cat([dy * up * slope, dup], dim=-1)))
    yield Mistake("halves swapped", call.gave(torch.cat([dup, dgate], dim=-1)))
    yield ignored("dy", call.as_if(dy=torch.ones_like(dy)))


def wrong_linear_gradients(call: Call) -> Mistakes:
    yield Mistake("gradient not scaled", gave_some(call, call.reference(scale=1.0)))
    yield Mistake("gradient not scaled", gave_some(call, call.reference(scale=1 / call.given["scale"])))


def wrong_saved_lse(call: Call) -> Mistakes:
    out, lse = call.reference()
    q, k, _, scale, causal = call.given.values()
    yield Mistake("lse in base 2", call.gave(out, lse / LN_2))
    yield Mistake("lse of no key", call.gave(out, lse.where(lse.isfinite(), -1e30)))
    top = attention_scores(q, k, scale, causal).amax(dim=-1)
    yield Mistake("maximum not added back", call.gave(out, lse - top))


def wrong_attention_gradients(call: Call) -> Mistakes:
    out, lse, scale = (call.given[name] for name in ("out", "lse", "scale"))
    dq, dk, dv = call.reference()

    def with_scores_times(factor: float, lse: Tensor) -> list[Tensor]:
        """The gradients if p = exp(q · kᵀ · factor − lse), and nothing else changes."""
        dq, dk, dv = call.reference(scale=factor, lse=lse)
        return [dq * scale / factor, dk * scale / factor, dv]

    yield Mistake("delta left out", gave_some(call, call.reference(out=torch.zeros_like(out))))
    yield Mistake("gradient not scaled", gave_some(call, (dq / scale, dk / scale, dv)))
    yield Mistake("delta added", gave_some(call, call.reference(out=-out)))
    yield Mistake("scaled twice", gave_some(call, (dq * scale, dk * scale, dv)))
    yield Mistake("dv scaled", call.gave(dq, dk, dv * scale))
    yield Mistake("scores not scaled", gave_some(call, with_scores_times(1, lse)))
    yield Mistake("exponential in base 2", gave_some(call, with_scores_times(scale * LN_2, lse * LN_2)))
    yield Mistake("p left out", gave_some(call, with_scores_times(1e-9, torch.zeros_like(lse))))


def wrong_group(call: Call) -> Mistakes:
    dout, q, k, _, out, lse, _, _ = call.given.values()
    (dq, dk, dv), head, group = call.reference(), torch.arange(q.shape[2], device=q.device), q.shape[2] // k.shape[2]
    if group == 1:
        return
    for kept in 0, group - 1:
        _, *of_one_head = call.reference(dout=dout.where(head[:, None] % group == kept, 0))
        yield Mistake("one head of the group", gave_some(call, (dq, *of_one_head)))
    yield Mistake("mean over the group", gave_some(call, (dq, dk / group, dv / group)))
    order = head.view(group, -1).T.flatten()
    dq, dk, dv = call.reference(dout=dout[:, :, order], q=q[:, :, order], out=out[:, :, order], lse=lse[:, order])
    yield Mistake("% for //", gave_some(call, (dq[:, :, order.argsort()], dk, dv)))


def wrong_mask(call: Call) -> Mistakes:
    """`call` is the first case that fails. The cases without a causal mask come first, so the formulas are right."""
    if call.not_finite:
        yield Mistake("-inf minus -inf", call.case.all_masked)
        yield Mistake("padding in the keys", call.case.extreme)
    elif call.given["causal"]:
        yield Mistake("future keys in the gradient", gave_some(call, call.reference(causal=False)))
        queries, keys = call.given["q"].shape[1], call.given["k"].shape[1]
        if call.case.small and call.given["q"].shape[3] == call.given["v"].shape[3]:
            yield Mistake("wrong causal mask" if queries == keys else "wrong causal mask after a cache")


def wrong_loss(call: Call) -> Mistakes:
    x, weight, targets, scale = call.given.values()
    losses, dx, dweight = call.reference()
    yield Mistake("sum for the mean", gave_some(call, (losses, dx * len(x), dweight * len(x))))
    yield Mistake("gradient not scaled", gave_some(call, (losses, dx / scale, dweight / scale)))
    yield Mistake("gradient negated", gave_some(call, (losses, -dx, -dweight)))
    logits = x @ weight.T * scale
    p = logits.softmax(dim=-1) * scale / len(x)
    yield Mistake("target left out", gave_some(call, (logits.logsumexp(dim=-1), p @ weight, p.T @ x)))
    for block in call.blocks:
        padded = torch.cat([weight, weight.new_zeros(-len(weight) % block, weight.shape[1])])
        yield Mistake("padding in the vocabulary", call.gave(call.reference(weight=padded)[0]))
        stale = Faulty(block, stale_total=True).softmax(logits)
        yield Mistake("sum not shrunk", call.gave(-stale.gather(1, targets[:, None])[:, 0].log()))


def wrong_adamw(call: Call) -> Mistakes:
    weight, gradient, _, _, step, lr, beta1, beta2, eps, decay = call.given.values()
    new_weight, m, v = call.reference()
    filled1, filled2 = 1 - beta1**step, 1 - beta2**step

    def moved(top: Tensor, bottom: Tensor) -> Tensor:
        return weight - lr * (top / bottom + decay * weight)

    for first, second in (1, 1), (filled1, 1), (1, filled2):
        yield Mistake("no bias correction", call.gave(moved(m / first, (v / second).sqrt() + eps)))
    yield Mistake("corrected means stored", gave_some(call, (new_weight, m / filled1, v / filled2)))
    yield Mistake("eps under the root", call.gave(moved(m / filled1, (v / filled2 + eps).sqrt())))
    yield Mistake("decay in the gradient", call.as_if(gradient=gradient + decay * weight, decay=0.0))
    yield ignored("decay", call.as_if(decay=0.0))
