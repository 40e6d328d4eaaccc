"""Cases for the steps of a mixture of experts."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.dense import first_tile_only
from hw_course.cases.mistakes.moe import one_slot, wrong_counts, wrong_denominator, wrong_route, wrong_topk
from hw_course.cases.mistakes.rows import swapped_halves, unguarded_exp
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, long, model, ragged
from scratch_reference import moe as reference
from scratch_reference.moe import Routing

GRANITE = Routing(8, normalize=True, scale=0.22)
V2_LITE = Routing(6, shared=2)
V3 = Routing(8, sigmoid=True, groups=8, top_groups=4, normalize=True, scale=2.5, shared=1)
SIGMOID_GROUPS = Routing(3, sigmoid=True, groups=4, top_groups=2)


@cases(
    Case("tiny", tokens=1, experts=16, k=1),
    Case("top three", tokens=3, experts=16, k=3),
    ragged(tokens=3, experts=11, k=3),
    Case("negative scores", tokens=3, experts=11, k=3, shift=-200),
    Case("ties", tokens=3, experts=11, k=3, ties=True),
    Case("few finite scores", tokens=4, experts=11, k=3, closed=True),
    Case("every expert", tokens=2, experts=5, k=5),
    Case("strided", tokens=3, experts=11, k=3, strided=True),
    Case("wide", tokens=2, experts=300, k=18),
    model(tokens=512, experts=64, k=6),
    bench(tokens=8192, experts=256, k=8),
    mistakes=[wrong_topk],
)
def topk(
    make: Maker, tokens: int, experts: int, k: int, shift: float = 0, ties: bool = False, closed: bool = False
) -> Arguments:
    scores = make.place(make.normal(tokens, experts) + shift, torch.float32)
    if ties:
        scores[0], scores[1, [2, 7]], scores[2, 1::2] = 1.0, 9.0, 9.0
    if closed:
        scores[0], scores[1, 1:], scores[2, :-1], scores[3, :-2] = (-torch.inf,) * 4
    return scores, k


@cases(
    Case("tiny", tokens=16, slots=2),
    Case("eight slots", tokens=32, slots=8),
    ragged(tokens=19, slots=3),
    Case("one slot", tokens=3, slots=1),
    Case("a row of zeros", tokens=3, slots=3, zeros=True),
    Case("small values", tokens=3, slots=3, magnitude=1e-20),
    Case("strided", tokens=19, slots=3, strided=True),
    Case("many slots", tokens=2, slots=37),
    large(tokens=1100, slots=8),
    model(tokens=512, slots=8),
    bench(tokens=65536, slots=8),
    mistakes=[wrong_denominator],
)
def normalize_weights(make: Maker, tokens: int, slots: int, zeros: bool = False) -> Arguments:
    weights = make.place(make.normal(tokens, slots).sigmoid() * make.magnitude, torch.float32)
    if zeros:
        weights[1] = 0
    return (weights,)


@cases(
    Case("tiny", tokens=1, experts=16, routing=Routing(1)),
    Case("top three", tokens=3, experts=16, routing=Routing(3)),
    ragged(tokens=3, experts=11, routing=Routing(3)),
    Case("normalised and scaled", tokens=3, experts=11, routing=Routing(3, normalize=True, scale=2.5)),
    Case("shared experts", tokens=3, experts=11, routing=Routing(3, shared=2)),
    Case("ties", tokens=3, experts=11, routing=Routing(3), ties=True),
    Case("large values", extreme=True, tokens=3, experts=11, routing=Routing(3), shift=200, slack=5),
    Case("strided", tokens=3, experts=11, routing=Routing(3), strided=True),
    Case("sigmoid and bias", tokens=4, experts=11, routing=Routing(3, sigmoid=True)),
    Case("groups", tokens=6, experts=12, routing=Routing(3, groups=4, top_groups=2)),
    Case("sigmoid groups", tokens=6, experts=20, routing=SIGMOID_GROUPS._replace(top_k=4, normalize=True)),
    Case("tied groups", once=True, tokens=8, experts=12, routing=Routing(3, groups=4, top_groups=2), few_values=True),
    Case("tied sigmoid groups", once=True, tokens=8, experts=12, routing=SIGMOID_GROUPS, few_values=True),
    large("many experts", tokens=3, experts=256, routing=V3),
    model(tokens=512, experts=64, routing=V2_LITE),
    bench("grouped", tokens=64, experts=256, routing=V3),
    mistakes=[wrong_route, unguarded_exp],
)
def route(
    make: Maker,
    tokens: int,
    experts: int,
    routing: Routing,
    shift: float = 0,
    ties: bool = False,
    few_values: bool = False,
) -> Arguments:
    logits = make.place(make.normal(tokens, experts) + shift, torch.float32)
    if ties:
        logits[0], logits[1] = 1.0, -torch.inf
        logits[1, 4] = logits[2, [2, 7]] = 9.0
    # The bias can make a score negative, so a kernel that uses 0 to rule out an expert fails.
    bias = make.place(make.normal(experts) / 2 - 1, torch.float32) if routing.sigmoid else None
    if few_values:  # no logit is negative: only rounding would separate sigmoid(1) + sigmoid(−1) from 2 × sigmoid(0)
        logits, bias = logits.abs().round(), None if bias is None else torch.full_like(bias, -1)
    return logits, bias, routing


SLOTS = (
    Case("tiny", tokens=16, slots=1, experts=2),
    Case("two slots", tokens=8, slots=2, experts=4),
    ragged(tokens=13, slots=3, experts=5),
    Case("idle experts", tokens=2, slots=2, experts=9),
    Case("dropped slots", tokens=7, slots=3, experts=5, dropped=True),
    Case("strided", tokens=7, slots=3, experts=5, strided=True),
)
MANY_SLOTS = large(tokens=1500, slots=3, experts=5, dropped=True)
WIDE_ROWS = large(tokens=2, slots=9, experts=10, width=4500)
PROMPTS = model(tokens=512, slots=8, experts=66), bench(tokens=8192, slots=8, experts=66)


def sorted_within_experts(outputs: Sequence[Tensor], experts: Tensor, num_experts: int) -> Sequence[Tensor]:
    """Within an expert, any order of rows is correct. So give each expert's rows to its slots in rising order."""
    positions, chosen = outputs[0].flatten(), experts.flatten()
    by_row = positions.argsort(stable=True)
    dealt = torch.empty_like(positions)
    dealt[chosen.argsort(stable=True)] = positions[by_row[chosen[by_row].argsort(stable=True)]]
    return dealt.view(experts.shape), *outputs[1:]


@cases(*SLOTS, MANY_SLOTS, *PROMPTS, settle=sorted_within_experts)
def moe_map(make: Maker, tokens: int, slots: int, experts: int, dropped: bool = False) -> Arguments:
    chosen = make.shuffled(tokens, experts)[:, :slots]
    if dropped:
        chosen[1] = chosen[::3, 0] = -1
    return make.integers(chosen), experts


@cases(
    *SLOTS,
    Case("int64", tokens=7, slots=3, experts=5, dropped=True, dtype=torch.int64),
    Case("many experts", tokens=9, slots=8, experts=70),
    Case("many slots", tokens=300, slots=4, experts=4),
    MANY_SLOTS,
    *PROMPTS,
    mistakes=[wrong_counts],
)
def group_count(make: Maker, dtype: torch.dtype = torch.int32, **sizes: Any) -> Arguments:
    chosen, experts = moe_map(make, **sizes)
    if sizes.get("dropped"):
        chosen[2, 1] = -2
    return make.integers(chosen, dtype), experts


def positions_and_width(make: Maker, tokens: int, width: int | None = None, **sizes: Any) -> tuple[Tensor, int]:
    width = width or (2048 if tokens > 100 else 32 if tokens % 8 == 0 else 21)
    return make.integers(reference.moe_map(*moe_map(make, tokens, **sizes))[0]), width


def named_rows(positions: Tensor) -> Tensor:
    return torch.arange(positions.numel(), device=positions.device)[:, None] <= positions.max()


def only_named_rows(outputs: Sequence[Tensor], x: Tensor, positions: Tensor) -> Sequence[Tensor]:
    return [outputs[0].where(named_rows(positions), 0)]


@cases(*SLOTS, WIDE_ROWS, *PROMPTS, settle=only_named_rows)
def moe_expand(make: Maker, **sizes: Any) -> Arguments:
    positions, width = positions_and_width(make, **sizes)
    return make.input(len(positions), width), positions


@cases(
    *SLOTS,
    Case("residual", tokens=7, slots=3, experts=5, residual=True),
    Case("strided residual", tokens=3, slots=2, experts=5, residual=True, strided=True),
    WIDE_ROWS,
    *PROMPTS,
    mistakes=[one_slot],
)
def moe_reduce(make: Maker, residual: bool = False, **sizes: Any) -> Arguments:
    positions, width = positions_and_width(make, **sizes)
    y = make.input(positions.numel(), width)
    y.masked_fill_(~named_rows(positions), torch.nan)
    weights = make.place(make.normal(*positions.shape).sigmoid(), torch.float32)
    return y, positions, weights, make.input(len(positions), width) if residual else None


GROUPS = (
    Case("tiny", counts=[16], N=16, K=16),
    Case("several experts", counts=[16, 32, 16], N=32, K=32),
    ragged(counts=[3, 19, 1], N=21, K=37),
    Case("idle experts", counts=[0, 5, 0, 2, 0], N=21, K=19),
    Case("masked layout", counts=[3, 0, 18], N=21, K=19, room=20),
    Case("strided", counts=[3, 7], N=21, K=19, strided=True),
    Case("a crowded expert", counts=[1, 140], N=16, K=16),
    Case("deep", counts=[16], N=16, K=2100),
    large(counts=[140, 0, 9], N=135, K=140),
    long("many columns of tiles", counts=[1, 2, 1], N=2900, K=16),
    long("many experts", counts=[0] * 64 + [2, 1], N=16, K=16),
    model(counts=[128, 40, 0, 344] * 8, N=1024, K=512),
    bench("batch decode", decode=True, counts=[3] * 64 + [32] * 2, N=2048, K=1408),
    bench("prompt", counts=[48] * 64 + [512] * 2, N=2048, K=1408),
    bench("batch", counts=[1024] * 16, N=2048, K=1408),
)


def grouped_rows(rows: int, starts: Tensor, counts: Tensor) -> Tensor:
    row = torch.arange(rows, device=starts.device)[:, None]
    return ((row >= starts) & (row < starts + counts)).any(dim=1, keepdim=True)


def only_grouped_rows(outputs: Sequence[Tensor], x: Tensor, *others: Any) -> Sequence[Tensor]:
    *_, starts, counts = (each for each in others if isinstance(each, Tensor))  # every grouped op's last two tensors
    return [outputs[0].where(grouped_rows(len(x), starts, counts), 0)]


def grouped_cost(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Cost:
    return Cost(2 * int(counts.sum()) * weight[0].numel(), [(weight, int(counts.count_nonzero()) * weight[0].nbytes)])


@cases(*GROUPS, cost=grouped_cost, settle=only_grouped_rows, dots=True, mistakes=[first_tile_only])
def grouped_linear(make: Maker, counts: list[int], N: int, K: int, room: int | None = None) -> Arguments:
    """With `room`, every expert has that many rows set aside, used or not."""
    *starts, rows = accumulate([room] * len(counts) if room else counts, initial=0)
    x, groups = make.input(rows, K), (make.integers(starts), make.integers(counts))
    x.masked_fill_(~grouped_rows(rows, *groups), torch.nan)
    return x, make.weight(len(counts), N, K), *groups


@cases(*GROUPS, settle=only_grouped_rows, dots=True, mistakes=[first_tile_only, swapped_halves])
def grouped_linear_swiglu(make: Maker, N: int, **sizes: Any) -> Arguments:
    return grouped_linear(make, N=2 * N, **sizes)


def used_rows(room: int, counts: Tensor) -> Tensor:
    return (torch.arange(room, device=counts.device) < counts[:, None])[..., None]


def only_used_rows(outputs: Sequence[Tensor], x: Tensor, weight: Tensor, counts: Tensor) -> Sequence[Tensor]:
    return [outputs[0].where(used_rows(x.shape[1], counts), 0)]


def masked_cost(x: Tensor, weight: Tensor, counts: Tensor) -> Cost:
    rows, busy = int(counts.sum()), int(counts.count_nonzero())
    return Cost(2 * rows * weight[0].numel(), [(weight, busy * weight[0].nbytes), (x, rows * x[0, 0].nbytes)])


@cases(
    Case("tiny", counts=[16], room=16, N=16, K=16),
    Case("several experts", counts=[32, 16, 32], room=32, N=32, K=32),
    ragged(counts=[3, 1, 19], room=19, N=21, K=37),
    Case("idle experts", counts=[0, 5, 0, 2, 0], room=20, N=21, K=19),
    Case("strided", counts=[3, 7], room=9, N=21, K=19, strided=True),
    Case("a crowded expert", counts=[1, 140], room=150, N=16, K=16),
    Case("deep", counts=[16], room=16, N=16, K=2100),
    large(counts=[140, 0, 9], room=150, N=135, K=140),
    model(counts=[128, 40, 0, 200] * 8, room=256, N=1024, K=512),
    bench(counts=[192, 256, 320, 256], room=512, N=4096, K=7168),
    cost=masked_cost,
    settle=only_used_rows,
    dots=True,
    mistakes=[first_tile_only],
)
def masked_grouped_linear(make: Maker, counts: list[int], room: int, N: int, K: int) -> Arguments:
    x, used = make.input(len(counts), room, K), make.integers(counts)
    return x.masked_fill_(~used_rows(room, used), torch.nan), make.weight(len(counts), N, K), used
