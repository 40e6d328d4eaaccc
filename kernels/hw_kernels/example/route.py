"""Routing: score the experts for a token, and choose the best `top_k`, best first. The lower index wins a tie.

An expert's rank is the number of experts that beat it. There are few experts, so all pairs can be compared at once. No
two experts get the same rank, so the kernel needs no loop and no sort.

The scores are the softmax of the logits, or the sigmoid of each logit. The bias affects which experts are chosen, but
not their weights. With groups, only experts in the best `top_groups` groups can be chosen. A group's score is the score
of its best expert or, with sigmoids, the sum of its two best scores. The weights are optionally normalised to sum to
one, and are then scaled. Shared experts fill the last slots, with weight 1.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from scratch_reference.moe import Routing


@triton.jit
def rank_experts(logits, bias_ptr, routed, groups, top_groups, SIGMOID: tl.constexpr, GROUPED: tl.constexpr):
    """logits [BLOCK], −inf past `routed` -> each expert's score, and its rank, counted from 0"""
    # SOLUTION: get plain softmax routing right first, then add the options one by one. `bias_ptr` may be None.
    # `a[None, :] > a[:, None]` compares every pair.
    expert = tl.arange(0, logits.shape[0])
    real = expert < routed
    if SIGMOID:
        scores = tl.sigmoid(logits)
    else:
        scores = tl.exp(logits - tl.max(logits))
        scores /= tl.sum(scores)
    merit = scores
    if bias_ptr is not None:
        merit += tl.load(bias_ptr + expert, mask=real, other=0.0)
    merit = tl.where(real & (merit == merit), merit, float("-inf"))  # even a NaN must get a rank

    # In these [BLOCK, BLOCK] tables, entry (i, j) compares expert i with expert j.
    earlier = expert[None, :] < expert[:, None]
    if GROUPED:
        group_size = routed // groups
        mates = expert[None, :] // group_size == expert[:, None] // group_size
        beaten = tl.where(earlier, merit[None, :] >= merit[:, None], merit[None, :] > merit[:, None])
        leads = tl.sum((beaten & mates).to(tl.int32), axis=1) < (2 if SIGMOID else 1)
        worth = tl.sum(tl.where(mates & leads[None, :], merit[None, :], 0.0), axis=1)  # the score of expert i's group
        beaten = tl.where(earlier, worth[None, :] >= worth[:, None], worth[None, :] > worth[:, None])
        group_place = tl.sum((beaten & ~mates).to(tl.int32), axis=1) // group_size
        merit = tl.where(group_place < top_groups, merit, float("-inf"))
    beaten = tl.where(earlier, merit[None, :] >= merit[:, None], merit[None, :] > merit[:, None])
    return scores, tl.sum(beaten.to(tl.int32), axis=1)
    # END SOLUTION


@triton.jit
def route_kernel(
    logits_ptr, bias_ptr, weights_ptr, experts_ptr,
    row_stride, routed, top_k, shared, groups, top_groups, scale,
    SIGMOID: tl.constexpr, GROUPED: tl.constexpr, NORMALIZE: tl.constexpr, BLOCK: tl.constexpr,
):  # fmt: skip
    # SOLUTION: one program owns one token, and fills its top_k + shared slots. Pass the token's logits to
    # `rank_experts`. A chosen expert's rank is its slot. Shared expert i has the number routed + i.
    token = tl.program_id(0).to(tl.int64)
    expert = tl.arange(0, BLOCK)
    logits = tl.load(logits_ptr + token * row_stride + expert, mask=expert < routed, other=float("-inf"))
    scores, place = rank_experts(logits, bias_ptr, routed, groups, top_groups, SIGMOID, GROUPED)
    chosen = place < top_k
    if NORMALIZE:
        scores /= tl.sum(tl.where(chosen, scores, 0.0)) + 1e-20

    first_slot = token * (top_k + shared)
    tl.store(weights_ptr + first_slot + place, scores * scale, mask=chosen)
    tl.store(experts_ptr + first_slot + place, expert, mask=chosen)
    tl.store(weights_ptr + first_slot + top_k + expert, 1.0, mask=expert < shared)
    tl.store(experts_ptr + first_slot + top_k + expert, routed + expert, mask=expert < shared)
    # END SOLUTION


@launcher
def route(logits: Tensor, bias: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    """logits fp32 [tokens, routed], bias [routed] -> weights fp32 and experts int32, both [tokens, top_k + shared]"""
    tokens, routed = logits.shape
    weights = logits.new_empty(tokens, routing.top_k + routing.shared)
    experts = torch.empty_like(weights, dtype=torch.int32)
    route_kernel[(tokens,)](
        logits, bias, weights, experts,
        logits.stride(0), routed, routing.top_k, routing.shared, routing.groups, routing.top_groups, routing.scale,
        SIGMOID=routing.sigmoid, GROUPED=routing.groups > 1, NORMALIZE=routing.normalize,
        BLOCK=block_for(max(routed, routing.shared)), num_warps=4 if routed <= 64 else 16,
    )  # fmt: skip
    return weights, experts
