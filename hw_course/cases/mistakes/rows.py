"""Likely mistakes of the first kernels, and of the ops that work along a row."""

import torch
import torch.nn.functional as F

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes


def blocks_of_the_row(call: Call) -> Mistakes:
    x = call.given["x"]
    for block in call.blocks:
        yield Mistake("first tile only", call.as_if(x=x[:, :block]))
        yield Mistake("offsets not moved", call.as_if(x=x[:, :block] * -(-x.shape[1] // block)))


def misplaced_casts(call: Call) -> Mistakes:
    left, right, dtype = call.given.values()
    yield Mistake("cast too late", call.as_if(left=left + right, right=torch.zeros_like(right)))
    yield Mistake("rounded too early", call.as_if(left=left.to(dtype), right=right.to(dtype)))


def approximate_gelu(call: Call) -> Mistakes:
    x = F.linear(*call.given.values()) if "weight" in call.given else call.given["x"]
    yield Mistake("tanh approximation", call.gave(F.gelu(x, approximate="tanh")))


def swapped_halves(call: Call) -> Mistakes:
    name, axis = ("weight", -2) if "weight" in call.given else ("x", -1)
    both = call.given[name]
    yield Mistake("halves swapped", call.as_if(**{name: both.roll(both.shape[axis] // 2, axis)}))


def ignored_weight(call: Call) -> Mistakes:
    yield ignored("weight", call.as_if(weight=torch.ones_like(call.given["weight"])))


def unguarded_exp(call: Call) -> Mistakes:
    """Mistakes of any op that contains a softmax."""
    if call.not_finite:
        yield Mistake("no max subtracted", call.case.extreme)
        yield Mistake("-inf minus -inf", call.case.all_masked)


def wrong_argmax(call: Call) -> Mistakes:
    x = call.given["x"]
    for block in call.blocks:
        yield Mistake("row wider than BLOCK", call.as_if(x=x[..., :block]))
    yield Mistake("tie to the higher index", call.gave(x.shape[-1] - 1 - call.reference(x=x.flip(-1))[0]))
    if call.case.sizes.get("ties"):
        yield Mistake("tie to the higher index", bool((call.outputs[0] > call.reference()[0]).any()))


def wrong_rotation(call: Call) -> Mistakes:
    yield Mistake("rotated backwards", call.as_if(sin=-call.given["sin"]))
    yield Mistake("wrong RoPE pairing", call.as_if(interleaved=not call.given["interleaved"]))
