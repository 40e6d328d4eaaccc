"""Routing by repeated maxima. `example` compares every pair of experts, which is too much work for 256 of them.

One warp holds all of a token's scores, so a maximum needs no shared memory and no barrier.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap
from hw_kernels.tuned.common.pieces import count_ahead, load_row
from scratch_reference.moe import Routing


@triton.jit
def as_integers(x):
    """Integers in the same order as these floats. A warp finds the maximum of integers in a single instruction."""
    size = tl.abs(x).to(tl.int32, bitcast=True)
    return tl.where(x < 0, -size, size)


@triton.jit
def places(merit, COUNT: tl.constexpr):
    """Number the COUNT largest elements from 0. The lower index wins a tie, and all other elements get more."""
    index = tl.arange(0, merit.shape[0])
    if merit.shape[0] <= 32:  # the maxima must follow one another, so with few elements all the pairs are quicker
        place = count_ahead(merit[:, None], merit[None, :])
    else:
        key, place = as_integers(merit), tl.full(merit.shape, COUNT, tl.int32)
        for turn in tl.static_range(COUNT):
            best = tl.max(tl.where(place == COUNT, key, -(2**31 - 1)))
            winner = tl.min(tl.where((place == COUNT) & (key == best), index, merit.shape[0]))
            place = tl.where(index == winner, turn, place)
    return place


@triton.jit
def in_best_groups(merit, ROUTED: tl.constexpr, GROUPS: tl.constexpr, TOP_GROUPS: tl.constexpr, SIGMOID: tl.constexpr):
    """A group's score is that of its best expert or, with sigmoids, the sum of its best two."""
    expert, group = tl.arange(0, merit.shape[0])[None, :], tl.arange(0, triton.next_power_of_2(GROUPS))[:, None]
    member = (expert // (ROUTED // GROUPS) == group) & (expert < ROUTED)
    table = tl.where(member, merit[None, :], float("-inf"))
    worth = tl.max(table, axis=1)
    if SIGMOID and ROUTED > GROUPS:
        leader = tl.min(tl.where(table == worth[:, None], expert, ROUTED), axis=1)
        worth += tl.max(tl.where(expert == leader[:, None], float("-inf"), table), axis=1)
    return tl.max((member & (places(worth, TOP_GROUPS) < TOP_GROUPS)[:, None]).to(tl.int32), axis=0) > 0


@triton.jit
def route_kernel(
    logits_ptr, bias_ptr, weights_ptr, experts_ptr, row_stride,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    token, expert = tl.program_id(0).to(tl.int64), tl.arange(0, BLOCK)
    make_way_and_wait(OVERLAP)
    logits = tl.load(logits_ptr + token * row_stride + expert, mask=expert < ROUTED, other=float("-inf"))
    if ROUTING.sigmoid:
        scores = tl.sigmoid(logits)
    else:
        scores = tl.exp(logits - tl.max(logits))
        scores /= tl.sum(scores)
    merit = scores + load_row(bias_ptr, expert, ROUTED)
    merit = tl.where((expert < ROUTED) & (merit == merit), merit, float("-inf"))  # even a NaN must get a place
    if ROUTING.groups > 1:
        is_open = in_best_groups(merit, ROUTED, ROUTING.groups, ROUTING.top_groups, ROUTING.sigmoid)
        merit = tl.where(is_open, merit, float("-inf"))
    place = places(merit, ROUTING.top_k)
    chosen = place < ROUTING.top_k
    if ROUTING.normalize:
        scores /= tl.sum(tl.where(chosen, scores, 0.0)) + 1e-20

    first_slot = token * (ROUTING.top_k + ROUTING.shared)
    tl.store(weights_ptr + first_slot + place, scores * ROUTING.scale, mask=chosen)
    tl.store(experts_ptr + first_slot + place, expert, mask=chosen)
    tl.store(weights_ptr + first_slot + ROUTING.top_k + expert, 1.0, mask=expert < ROUTING.shared)
    tl.store(experts_ptr + first_slot + ROUTING.top_k + expert, ROUTED + expert, mask=expert < ROUTING.shared)


@launcher
def route(logits: Tensor, bias: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    """logits fp32 [tokens, routed], bias [routed] -> weights fp32 and experts int32, both [tokens, top_k + shared]"""
    tokens, routed = logits.shape
    weights = logits.new_empty(tokens, routing.top_k + routing.shared)
    experts = torch.empty_like(weights, dtype=torch.int32)
    route_kernel[(tokens,)](
        logits, bias, weights, experts, logits.stride(0),
        ROUTED=routed, ROUTING=routing, BLOCK=block_for(max(routed, routing.shared)),
        num_warps=1, **overlap(logits),
    )  # fmt: skip
    return weights, experts
