"""Cases for the ops that work along a row."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.attention import wrong_attention
from hw_course.cases.mistakes.rows import (
    approximate_gelu,
    ignored_weight,
    swapped_halves,
    unguarded_exp,
    wrong_argmax,
    wrong_rotation,
)
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, long, model, ragged

ROWS = (
    Case("tiny", shape=(1, 16)),
    Case("several blocks", shape=(3, 64)),
    ragged(shape=(3, 37)),
    Case("narrow", shape=(2, 3)),
    Case("three axes", shape=(2, 3, 21)),
    Case("strided", shape=(4, 37), strided=True),
    Case("large values", extreme=True, shape=(3, 37), magnitude=300),
    Case("small values", shape=(3, 37), magnitude=1e-3),
)
# Near 3,000, fp32 numbers are 0.0002 apart, and bf16 would round every element of a row to the mean.
CANCELLATION: dict[str, Any] = {"once": True, "reveals": "variance by cancellation"}
WIDE = Case("wide", shape=(2, 4500))
MANY_BLOCKS = Case("wide", shape=(1, 1100))  # for the ops that launch a program for every 16 elements
LARGE = large(shape=(1, 9001))
MANY_ROWS = long("many rows", shape=(601, 37), strided=True)


@cases(*ROWS, MANY_BLOCKS, LARGE, model(shape=(1500, 1536)), bench(shape=(24000, 5120)), mistakes=[approximate_gelu])
def gelu(make: Maker, shape: tuple[int, ...]) -> Arguments:
    return (make.input(*shape),)


@cases(*ROWS, MANY_BLOCKS, LARGE, model(shape=(512, 1408)), bench(shape=(16384, 6144)), mistakes=[swapped_halves])
def swiglu(make: Maker, shape: tuple[int, ...]) -> Arguments:
    return (make.input(*shape[:-1], 2 * shape[-1]),)


@cases(
    *ROWS,
    WIDE,
    MANY_ROWS,
    model(shape=(512, 2048)),
    bench(shape=(65536, 2048)),
    mistakes=[ignored_weight],
)
def rms_norm(make: Maker, shape: tuple[int, ...]) -> Arguments:
    return make.input(*shape), make.gain(shape[-1]), 1e-5


@cases(
    *ROWS,
    Case("far from zero", shape=(3, 37), mean=8, slack=5),
    Case("very far from zero", shape=(3, 37), mean=3000, slack=200, **CANCELLATION),
    WIDE,
    MANY_ROWS,
    model(shape=(1500, 1280)),
    bench(shape=(96000, 1280)),
    mistakes=[ignored_weight],
)
def layer_norm(make: Maker, shape: tuple[int, ...], mean: float = 0.5) -> Arguments:
    x = make.place((make.normal(*shape) + mean) * make.magnitude)
    return x, make.gain(shape[-1]), make.bias(shape[-1]), 1e-5


def only_unmasked_rows(outputs: Sequence[Tensor], x: Tensor) -> Sequence[Tensor]:
    return [outputs[0].masked_fill(x.isneginf().all(dim=-1, keepdim=True), 0)]


@cases(
    *ROWS,
    Case("very negative", extreme=True, shape=(3, 37), shift=-200),
    Case("far below zero", shape=(3, 37), shift=-2e4, slack=200),  # fp32 numbers are 0.002 apart there
    WIDE,
    Case("masked", all_masked=True, shape=(4, 37), masked=True),
    Case("wide and masked", all_masked=True, shape=(4, 2100), masked=True),
    Case("many rows", once=True, shape=(1100, 3)),
    long("many strided rows", shape=(600, 3), strided=True),
    model(shape=(1500, 1500)),
    bench(shape=(32768, 4096)),
    settle=only_unmasked_rows,
    mistakes=[wrong_attention, unguarded_exp],
)
def softmax(make: Maker, shape: tuple[int, ...], shift: float = 0, masked: bool = False) -> Arguments:
    x = make.input(*shape).add_(shift)
    if masked:
        x[0, 20:] = x[1, :-17] = x[2] = -torch.inf
    return (x,)


@cases(
    *ROWS,
    Case("all negative", shape=(3, 37), shift=-20),
    Case("ties", shape=(3, 70), ties=True),
    Case("at the ends", shape=(2, 37), ends=True),
    Case("wide", shape=(2, 1100)),
    large(shape=(3, 102400), ends=True),
    model(shape=(1, 102400)),
    bench(shape=(1024, 102400)),
    mistakes=[wrong_argmax],
)
def argmax(make: Maker, shape: tuple[int, ...], shift: float = 0, ties: bool = False, ends: bool = False) -> Arguments:
    x = make.input(*shape).add_(shift)
    if ends:
        x[0, -1] = x[1, 0] = 10
    if ties:
        x[0, [5, 9]] = x[1, [13, 18, 61]] = 10
        x[2] = -torch.inf
    return (x,)


@cases(
    Case("tiny", ids=(1,), width=16),
    Case("several blocks", ids=(3,), width=48),
    ragged(ids=(2, 3), width=37),
    Case("scaled", ids=(2, 3), width=37, scale=12.0),
    Case("strided", ids=(2, 3), width=37, strided=True),
    Case("wide", ids=(1,), width=1100),
    Case("a large vocabulary", once=True, ids=(4, 4), width=3, vocabulary=102400),
    large(ids=(1, 3), width=4500),
    long("many tokens", ids=(3, 201), width=3, vocabulary=700),
    model(ids=(1, 512), width=1024, vocabulary=49155),
    bench(ids=(128, 512), width=2048, vocabulary=102400),
    cost=lambda ids, table, scale=1.0: Cost(stored=[(table, ids.numel() * table[0].nbytes)]),
)
def embedding(make: Maker, ids: tuple[int, ...], width: int, scale: float = 1.0, vocabulary: int = 11) -> Arguments:
    count = torch.Size(ids).numel()
    chosen = 1 + make.shuffled(vocabulary - 1)[:count].view(ids)
    return make.integers(chosen, torch.int64), make.input(vocabulary, width), scale


@cases(
    Case("tiny", shape=(1, 1, 1, 16), pairs=8),
    Case("several heads", shape=(2, 3, 4, 16), pairs=8),
    Case("interleaved", shape=(2, 3, 4, 16), pairs=8, interleaved=True),
    ragged(shape=(2, 3, 3, 96), pairs=48),
    Case("partial", shape=(1, 2, 3, 128), pairs=48),
    Case("partial and interleaved", shape=(1, 2, 3, 40), pairs=10, interleaved=True),
    Case("strided", shape=(2, 3, 3, 24), pairs=12, strided=True),
    large("many heads", shape=(1, 3, 130, 64), pairs=32),
    large("wide heads", shape=(1, 3, 2, 192), pairs=72),
    model(shape=(1, 512, 16, 128), pairs=64),
    bench(shape=(32, 1500, 40, 64), pairs=16),
    mistakes=[wrong_rotation],
)
def rope(make: Maker, shape: tuple[int, ...], pairs: int, interleaved: bool = False) -> Arguments:
    return make.input(*shape), *make.angles(*shape[:2], pairs), interleaved
