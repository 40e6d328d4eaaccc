"""How the kernels for a token or two learn the token's experts, and each expert's share of the output.

Usually `route` has stored both. But a softmax keeps the order of the logits, so the chosen experts are those with the
largest logits. With few experts, every program can find them for itself. That is quicker than one more launch.
"""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.tuned.common.pieces import count_ahead


class Choices(NamedTuple):
    """Either the router's logits [tokens, routed], or the two results of `route`, both [tokens, slots]."""

    logits: Tensor | None = None
    shares: Tensor | None = None
    experts: Tensor | None = None


@triton.jit
def load_logits(logits_ptr, expert, ROUTED: tl.constexpr):
    logits = tl.load(logits_ptr + expert, mask=expert < ROUTED, other=float("-inf"))
    return tl.where(logits == logits, logits, float("-inf"))  # even a NaN must get a place of its own


@triton.jit
def expert_in(slot, token, choices, ROUTED: tl.constexpr, ROUTING: tl.constexpr):
    """`slot` must be one of the first top_k. The compiler shares the ranking among the calls for one token."""
    if choices.logits is None:
        return tl.load(choices.experts + token * (ROUTING.top_k + ROUTING.shared) + slot).to(tl.int32)
    else:
        expert, logits_ptr = tl.arange(0, triton.next_power_of_2(ROUTED)), choices.logits + token * ROUTED
        mine, other = load_logits(logits_ptr, expert[:, None], ROUTED), load_logits(logits_ptr, expert[None, :], ROUTED)
        return tl.sum(tl.where(count_ahead(mine, other) == slot, expert, 0))


@triton.jit
def shares_of(experts, token, choices, ROUTED: tl.constexpr, ROUTING: tl.constexpr):
    """A share for each of the token's routed experts. `experts` is a tuple, in the order of the slots."""
    shares = ()  # type: tuple
    if choices.logits is None:
        for slot in tl.static_range(len(experts)):
            shares += (tl.load(choices.shares + token * (ROUTING.top_k + ROUTING.shared) + slot),)
    else:
        logits_ptr = choices.logits + token * ROUTED
        top, total = tl.load(logits_ptr + experts[0]), 0.0
        if ROUTING.normalize:
            for slot in tl.static_range(len(experts)):
                total += tl.exp(tl.load(logits_ptr + experts[slot]) - top)
        else:
            total = tl.sum(tl.exp(load_logits(logits_ptr, tl.arange(0, triton.next_power_of_2(ROUTED)), ROUTED) - top))
        for slot in tl.static_range(len(experts)):
            shares += (tl.exp(tl.load(logits_ptr + experts[slot]) - top) * (ROUTING.scale / total),)
    return shares
