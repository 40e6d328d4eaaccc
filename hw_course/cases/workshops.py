"""Cases for the workshops' ops."""

import torch

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.rows import unguarded_exp
from hw_course.cases.mistakes.workshops import wrong_gradient, wrong_merge, wrong_split, wrong_wide_softmax
from hw_course.cases.rows import ROWS, WIDE
from hw_course.cases.table import Arguments, Case, cases, large, model, ragged

LARGEST_BLOCK = 2**20  # Triton refuses a block of more elements


# `heads` is (query heads, key heads).
@cases(
    Case("tiny", batch=1, tokens=1, heads=(1, 1), D=16),
    Case("several heads", batch=1, tokens=32, heads=(2, 2), D=16),
    ragged(batch=2, tokens=19, heads=(2, 2), D=12),
    Case("shared key heads", batch=2, tokens=3, heads=(6, 2), D=24),
    Case("strided", batch=2, tokens=5, heads=(2, 1), D=12, strided=True),
    Case("tokens outermost", batch=3, tokens=5, heads=(2, 1), D=12, tokens_outermost=True, strided=True),
    Case("wide", batch=1, tokens=2, heads=(1, 1), D=300),
    large(batch=2, tokens=150, heads=(2, 1), D=128),
    model(batch=2, tokens=512, heads=(16, 4), D=128),
    mistakes=[wrong_split],
)
def split_heads(
    make: Maker, batch: int, tokens: int, heads: tuple[int, int], D: int, tokens_outermost: bool = False
) -> Arguments:
    width = (heads[0] + 2 * heads[1]) * D
    qkv = make.input(tokens, batch, width).transpose(0, 1) if tokens_outermost else make.input(batch, tokens, width)
    return qkv, *heads


@cases(*ROWS, WIDE, Case("many rows", shape=(70, 5)), model(shape=(512, 2048)), mistakes=[wrong_gradient])
def rms_norm_backward(make: Maker, shape: tuple[int, ...]) -> Arguments:
    return make.input(*shape), make.input(*shape), make.gain(shape[-1]), 1e-5


# `empty` lists the (query, part) pairs that have no key.
@cases(
    Case("tiny", queries=1, parts=2, D=16),
    Case("several parts", queries=3, parts=16, D=32),
    ragged(queries=3, parts=5, D=37),
    Case("one part", queries=3, parts=1, D=6),
    Case("strided", queries=3, parts=5, D=21, strided=True),
    Case("large values", extreme=True, queries=3, parts=5, D=21, shift=200),
    Case("very negative", extreme=True, queries=3, parts=5, D=21, shift=-200),
    Case("empty parts", queries=3, parts=4, D=21, empty=[(0, 0), (0, 1), (2, 3)]),
    Case("a query with no key", all_masked=True, queries=3, parts=2, D=21, empty=[(0, 1), (1, 0), (1, 1)]),
    Case("many parts", queries=2, parts=70, D=150),
    Case("more parts than channels", once=True, queries=2, parts=70, D=6),
    model(queries=512, parts=16, D=128),
    mistakes=[wrong_merge, unguarded_exp],
)
def merge_attention(
    make: Maker, queries: int, parts: int, D: int, shift: float = 6, empty: list[tuple[int, int]] | None = None
) -> Arguments:
    partial, lse = make.input(queries, parts, D), make.place(make.normal(queries, parts) + shift, torch.float32)
    for place in empty or []:
        partial[place], lse[place] = torch.nan, -torch.inf
    return partial, lse


@cases(
    Case("tiny", shape=(1, 16)),
    Case("several blocks", shape=(2, 16384)),
    ragged(shape=(2, 9001)),
    Case("three axes", shape=(2, 3, 21)),
    Case("strided", shape=(3, 4500), strided=True),
    Case("large values", extreme=True, shape=(2, 9001), magnitude=300),
    Case("very negative", extreme=True, shape=(2, 9001), shift=-200),
    Case("the first blocks masked", all_masked=True, shape=(2, 40000), masked=True),
    Case("wider than any block", patience=6, shape=(1, LARGEST_BLOCK + 37), once=True),
    model(shape=(32, 102400)),
    mistakes=[wrong_wide_softmax, unguarded_exp],
)
def wide_softmax(make: Maker, shape: tuple[int, ...], shift: float = 0, masked: bool = False) -> Arguments:
    """The scores drift upwards along a row, so that a later block raises the maximum."""
    x = make.input(*shape).add_(torch.linspace(shift, shift + 4, shape[-1], device=make.device))
    if masked:
        x[0, :-1000] = x[1, 1000:] = -torch.inf
    return (x,)
