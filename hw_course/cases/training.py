"""Cases for the backward passes, the loss and the optimiser. The models' sizes are those of SmolLM2-360M."""

from copy import copy
from typing import Any

import torch
from torch import Tensor

from hw_course.cases import attention as forward
from hw_course.cases.dense import LARGE
from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.attention import wrong_attention
from hw_course.cases.mistakes.rows import unguarded_exp, wrong_rotation
from hw_course.cases.mistakes.training import (
    wrong_adamw,
    wrong_attention_gradients,
    wrong_group,
    wrong_linear_gradients,
    wrong_loss,
    wrong_mask,
    wrong_saved_lse,
    wrong_swiglu_gradient,
)
from hw_course.cases.rows import MANY_BLOCKS, ROWS, rope
from hw_course.cases.table import TABLE, Arguments, Case, Cost, cases, large, long, model, ragged, traffic
from scratch_reference import attention as reference


@cases(*ROWS, MANY_BLOCKS, large(shape=(1, 9001)), model(shape=(2048, 2560)), mistakes=[wrong_swiglu_gradient])
def swiglu_backward(make: Maker, shape: tuple[int, ...]) -> Arguments:
    return make.input(*shape), make.input(*shape[:-1], 2 * shape[-1])


@cases(*TABLE["rope"].cases, mistakes=[wrong_rotation])
def rope_backward(make: Maker, **sizes: Any) -> Arguments:
    return rope(make, **sizes)


@cases(
    Case("tiny", M=16, N=16, K=16),
    Case("several tiles", M=32, N=48, K=64),
    ragged(M=19, N=21, K=37),
    Case("scaled", M=3, N=24, K=8, scale=0.22),
    Case("three axes", M=3, N=5, K=7, batch=2),
    Case("strided", M=19, N=21, K=37, strided=True),
    Case("large values", M=3, N=21, K=5, magnitude=1e5, slack=3),
    Case("many tokens", M=1100, N=8, K=8),
    Case("many outputs", M=2, N=1100, K=8),
    traffic(M=256, N=256, K=256),
    large(**LARGE, scale=0.22),
    model("down", M=2048, N=960, K=2560),
    cost=lambda dy, x, weight, *scale: Cost(4 * x.numel() * len(weight), [(weight, weight.nbytes)]),
    dots=True,
    mistakes=[wrong_linear_gradients],
)
def linear_backward(make: Maker, M: int, N: int, K: int, scale: float = 1.0, batch: int | None = None) -> Arguments:
    rows = (batch, M) if batch else (M,)
    return make.input(*rows, N), make.input(*rows, K), make.weight(N, K), scale


ATTENTION = (
    Case("tiny", batch=1, queries=16, keys=16, heads=(1, 1), D=16),
    Case("several tiles", batch=2, queries=32, keys=48, heads=(1, 1), D=32),
    ragged(batch=1, queries=19, keys=37, heads=(1, 1), D=24),
    Case("grouped heads", batch=2, queries=5, keys=7, heads=(6, 2), D=16),
    Case("strided", batch=2, queries=5, keys=7, heads=(2, 2), D=24, strided=True),
    *forward.CAUSAL,
    Case("narrower values", batch=1, queries=5, keys=5, heads=(2, 2), D=40, Dv=16, causal=True),
    Case("wider values", once=True, batch=1, queries=5, keys=5, heads=(1, 1), D=16, Dv=40),
    Case(
        "scores far below zero",
        extreme=True,
        once=True,
        batch=2,
        queries=3,
        keys=21,
        heads=(1, 1),
        D=16,
        lowered=True,
        slack=2,
    ),
    large(batch=1, queries=140, keys=150, heads=(1, 1), D=64),
    forward.LARGE_CAUSAL,
    model(batch=1, queries=1024, keys=1024, heads=(15, 5), D=64, causal=True, slack=2),
)


def products_cost(q: Tensor, k: Tensor, v: Tensor, causal: bool, over_D: int, over_Dv: int) -> Cost:
    """The cost of so many products as large as q · kᵀ, and so many as large as p · v."""
    return Cost(forward.scores_cost(q, k, 1, causal).flops * (over_D + over_Dv * v.shape[-1] / k.shape[-1]))


@cases(
    *ATTENTION,
    flops_by_shape=lambda q, k, v, scale, causal: products_cost(q, k, v, causal, 1, 1).flops,
    dots=True,
    mistakes=[wrong_saved_lse, wrong_attention, unguarded_exp],
)
def attention_with_lse(make: Maker, lowered: bool = False, **sizes: Any) -> Arguments:
    q, k, *others = forward.attention(make, **sizes)
    if lowered:  # every score falls by about 200, so exp(0 − lse) overflows for a key of the padding
        q[..., 0], k[..., 0] = -1024, 1
    return q, k, *others


def loosened(case: Case) -> Case:
    """ds is a small difference of rounded numbers, so a gradient has twice the error of the forward pass."""
    looser = copy(case)
    looser.slack *= 2
    return looser


@cases(
    *map(loosened, ATTENTION),
    cost=lambda dout, q, k, v, out, lse, scale, causal=False: products_cost(q, k, v, causal, 3, 2),
    dots=True,
    rounds=True,
    mistakes=[wrong_attention_gradients, wrong_group, wrong_mask],
)
def attention_backward(make: Maker, **sizes: Any) -> Arguments:
    q, k, v, scale, causal = attention_with_lse(make, **sizes)
    scores = reference.attention_scores(q, k, scale, causal)
    out, lse = reference.weighted_sum(reference.softmax(scores), v), scores.logsumexp(dim=-1)
    return make.input(*out.shape), q, k, v, make.place(out), make.place(lse, torch.float32), scale, causal


# M counts the tokens, and N counts the vocabulary.
@cases(
    Case("tiny", M=16, N=16, K=16),
    Case("several tiles", M=32, N=48, K=32),
    ragged(M=19, N=37, K=21),
    Case("scaled", M=3, N=24, K=8, scale=0.22),
    Case("strided", M=5, N=21, K=19, strided=True),
    Case("large logits", extreme=True, M=5, N=37, K=16, shift=200),
    Case("very negative logits", extreme=True, once=True, M=5, N=37, K=16, shift=-200),
    large(M=150, N=135, K=70, scale=0.22),
    long("a large vocabulary", M=2, N=2100, K=16),
    model(M=512, N=49152, K=960, slack=2),
    cost=lambda x, weight, *others: Cost(6 * x.numel() * len(weight), [(weight, weight.nbytes)]),
    dots=True,
    rounds=True,
    mistakes=[wrong_loss, unguarded_exp],
)
def linear_cross_entropy(make: Maker, M: int, N: int, K: int, scale: float = 1.0, shift: float = 0) -> Arguments:
    """The targets include the first and the last entry of the vocabulary, and one entry twice."""
    x, weight = make.input(M, K), make.weight(N, K)
    if shift:  # the first channel adds this to every logit
        x[:, 0], weight[:, 0] = shift, 1
    targets = (make.normal(M).abs() * N).long() % N
    targets[0], targets[-2:] = 0, N - 1
    return x, weight, make.integers(targets, torch.int64), scale


@cases(
    Case("tiny", shape=(16,)),
    Case("several blocks", shape=(64,)),
    ragged(shape=(37,)),
    Case("the first step", shape=(37,), step=1),
    Case("small gradients", shape=(37,), magnitude=1e-3),
    Case("strided", shape=(37,), strided=True),
    large(shape=(9001,)),
    model(shape=(5120 * 960,)),
    error=2e-5,
    mistakes=[wrong_adamw],
)
def adamw(make: Maker, shape: tuple[int], step: int = 3) -> Arguments:
    """The settings are far larger than in real training, so that each term shows in the result."""
    size = make.magnitude if step > 1 else 0
    weight, m, v = make.normal(*shape), make.normal(*shape) * size, (make.normal(*shape).abs() + 0.1) * size**2
    weight, m, v = (make.place(x, torch.float32) for x in (weight, m, v))
    return weight, make.input(*shape), m, v, step, 0.3, 0.8, 0.95, 1e-3, 0.2
