"""Cases for the casts to and from fp8, and for the products of scaled fp8 matrices."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.dense import product_cost
from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.fp8 import wrong_cast, wrong_cast_back, wrong_fused_cast, wrong_scales
from hw_course.cases.moe import grouped_cost, only_grouped_rows
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, model, ragged, traffic
from scratch_reference.fp8 import FP8, LARGEST

AWKWARD = 1.001  # for a maximum of 448 times this, each way of using a reciprocal differs from the division


def to_cast(make: Maker, tokens: int, width: int, kind: str = "normal") -> Tensor:
    """A matrix that is hard to cast in some way. Every block is hard in that way, whatever the blocks' shape."""
    if kind == "normal":
        return make.input(tokens, width)
    x = make.normal(tokens, width)
    diagonals = (torch.arange(tokens)[:, None] - torch.arange(width)).to(x.device) % 16 == 0
    if kind == "zero blocks":
        x[:128, :128] = 0
    elif kind == "negative":
        x = -x.abs()
    elif kind == "outliers":  # most of a block ends among fp8's subnormals, or at zero
        x = x * (4 * make.normal(tokens, width)).exp()
    elif kind == "ties":  # every scale is 1, and all the other numbers lie halfway between two fp8 numbers
        below = (x * 30).to(FP8)
        above = (below.view(torch.uint8) + 1).view(FP8)
        x = ((below.float() + above.float()) / 2).masked_fill(diagonals, LARGEST)
    elif kind == "near ties":  # these are ties except for the scale's rounding error, so its last bit decides
        x = to_cast(make, tokens, width, "ties").float() * AWKWARD
    return make.place(x)


CASTS = (
    Case("tiny", tokens=16, width=128),
    Case("several blocks", tokens=256, width=256),
    ragged(tokens=131, width=150),
    Case("smaller than a block", tokens=3, width=21),
    Case("strided", tokens=131, width=150, strided=True),
    Case("zero blocks", tokens=131, width=150, kind="zero blocks"),
    Case("all negative", tokens=3, width=150, kind="negative"),
    Case("large values", tokens=3, width=150, magnitude=1e30),
    Case("small values", tokens=3, width=150, magnitude=3e-5),
    Case("outliers", tokens=19, width=150, kind="outliers"),
    Case("ties", tokens=16, width=128, kind="ties"),
    Case("near ties", tokens=16, width=128, kind="near ties"),
    Case("rounded scales", tokens=131, width=150, round_scale=True),
    Case("scales that need no rounding", tokens=16, width=128, kind="ties", round_scale=True),
    large(tokens=270, width=300),
)
MODEL_CAST = model(tokens=512, width=2048)
HALF_A_GIGABYTE: dict[str, Any] = {"tokens": 24576, "width": 7168}  # read and written, in bf16 and fp8


@cases(
    *CASTS,
    *(Case(f"groups of {group}", tokens=3, width=150, group=group) for group in (16, 32, 48, 64)),
    Case("whole rows", tokens=19, width=150, group=150),
    large("many small groups", tokens=300, width=40, group=16),
    Case("whole wide rows", once=True, tokens=2, width=2100, group=2100),
    MODEL_CAST,
    bench(**HALF_A_GIGABYTE),
    bench("whole rows", group=7168, **HALF_A_GIGABYTE),
    error=0,
    mistakes=[wrong_cast],
)
def cast_per_token(make: Maker, group: int = 128, round_scale: bool = False, **sizes: Any) -> Arguments:
    return to_cast(make, **sizes), group, round_scale


@cases(*CASTS, MODEL_CAST, bench(**HALF_A_GIGABYTE), error=0, mistakes=[wrong_cast])
def cast_per_channel(make: Maker, round_scale: bool = False, **sizes: Any) -> Arguments:
    return to_cast(make, **sizes), round_scale


@cases(
    *CASTS,
    *(
        Case(f"blocks of {rows} by {columns}", tokens=131, width=150, rows=rows, columns=columns)
        for rows, columns in [(32, 32), (32, 128), (128, 32), (48, 100)]
    ),
    MODEL_CAST,
    bench(**HALF_A_GIGABYTE),
    error=0,
    mistakes=[wrong_cast],
)
def cast_per_block(
    make: Maker, rows: int = 128, columns: int = 128, round_scale: bool = False, **sizes: Any
) -> Arguments:
    return to_cast(make, **sizes), rows, columns, round_scale


@cases(
    Case("tiny", tokens=16, width=16, rows=1, columns=16),
    Case("several blocks", tokens=64, width=64, rows=32, columns=32),
    ragged(tokens=37, width=70, rows=32, columns=32),
    Case("per token", tokens=3, width=150, rows=1, columns=128),
    Case("whole rows", tokens=19, width=37, rows=1, columns=37),
    Case("per channel", tokens=131, width=21, rows=128, columns=1),
    Case("per block", once=True, tokens=131, width=150, rows=128, columns=128),
    Case("strided", tokens=37, width=70, rows=32, columns=32, strided=True),
    Case("fp32 output", tokens=3, width=37, rows=1, columns=32, dtype=torch.float32),
    large(tokens=150, width=300, rows=64, columns=64),
    large("many tiles, small blocks", tokens=150, width=300, rows=16, columns=16),
    model(tokens=512, width=2048, rows=128, columns=128),
    bench("per token", rows=1, columns=128, **HALF_A_GIGABYTE),
    bench("per block", rows=128, columns=128, **HALF_A_GIGABYTE),
    error=0,
    mistakes=[wrong_cast_back],
)
def cast_back(
    make: Maker, tokens: int, width: int, rows: int, columns: int, dtype: torch.dtype | None = None
) -> Arguments:
    return *make.fp8(tokens, width, rows=rows, columns=columns), rows, columns, dtype or make.dtype


@cases(
    Case("tiny", tokens=16, hidden=128),
    Case("several blocks", tokens=32, hidden=256),
    ragged(tokens=19, hidden=150),
    Case("strided", tokens=19, hidden=150, routed=True, strided=True),
    Case("whole rows", tokens=19, hidden=150, group=150),
    Case("groups of 32", tokens=19, hidden=70, group=32),
    Case("narrower than a group", tokens=3, hidden=21),
    Case("groups of 48", tokens=3, hidden=150, group=48),
    Case("large values", tokens=3, hidden=150, magnitude=100),
    Case("small values", tokens=3, hidden=150, magnitude=1e-3),
    Case("limit", tokens=3, hidden=150, limit=0.75),
    Case("routed", tokens=7, hidden=150, routed=True),
    Case("dropped rows", tokens=7, hidden=150, routed=True, dropped=True, limit=1.5),
    large(tokens=70, hidden=300, routed=True),
    large("many small groups", tokens=300, hidden=40, group=16),
    model(tokens=4096, hidden=1408),
    bench(tokens=49152, hidden=2048),
    error=2e-5,
    mistakes=[wrong_fused_cast],
)
def swiglu_cast(
    make: Maker,
    tokens: int,
    hidden: int,
    group: int = 128,
    limit: float | None = None,
    routed: bool = False,
    dropped: bool = False,
) -> Arguments:
    x = make.input(tokens, 2 * hidden)
    if not routed:
        return x, group, limit, None, None
    weights, experts = make.place(make.normal(tokens).sigmoid(), torch.float32), make.integers(range(tokens))
    if dropped:
        x[1::3], weights[1::3], experts[1::3] = torch.nan, torch.nan, -1
    return x, group, limit, weights, experts


def operand(make: Maker, M: int, K: int, cast: bool) -> tuple[Tensor, Tensor | None]:
    return make.fp8(M, K, rows=1) if cast else (make.input(M, K), None)


def scaled_cost(cost: Cost, weight_scales: Tensor) -> Cost:
    """A call reads the same share of a weight's scales as of the weight's values."""
    ((weight, needed),) = cost.stored
    return Cost(cost.flops, [(weight, needed), (weight_scales, weight_scales.nbytes * needed / weight.nbytes)])


@cases(
    Case("tiny", M=16, N=16, K=128),
    Case("several blocks", M=16, N=256, K=384),
    ragged(M=19, N=131, K=150),
    Case("shallow", M=3, N=21, K=37),
    Case("strided", M=19, N=131, K=150, strided=True),
    Case("64 rows to a scale", M=3, N=150, K=150, rows=64),
    Case("8 rows to a scale", M=3, N=24, K=150, rows=8),
    Case("only the weight in fp8", M=19, N=131, K=150, cast=False),
    Case("one row", M=1, N=37, K=300, rows=16, cast=False),
    Case("one row in fp8", M=1, N=21, K=150),
    Case("scale and residual", M=19, N=21, K=150, residual=True, scale=0.22),
    Case("strided residual", M=3, N=21, K=150, cast=False, residual=True, strided=True),
    Case("tall", once=True, M=130, N=72, K=272, rows=64, residual=True, scale=0.22),  # for a descriptor kernel
    Case("deep", M=16, N=16, K=2100),
    traffic(M=256, N=256, K=256),
    large(M=150, N=135, K=140, rows=64, residual=True, scale=0.22),
    model("decode", decode=True, M=1, N=2048, K=2048, cast=False, residual=True),
    bench("decode", decode=True, M=1, N=7168, K=16384, cast=False),
    model("batch decode", decode=True, M=32, N=3648, K=2048, cast=False),
    model("packed", M=512, N=21888, K=2048, rows=64),
    bench("square-ish", M=4096, N=7168, K=16384),
    cost=lambda x, x_scales, weight, weight_scales, *others: scaled_cost(product_cost(x, weight), weight_scales),
    dots=True,
    mistakes=[wrong_scales],
)
def fp8_linear(
    make: Maker, M: int, N: int, K: int, rows: int = 128, cast: bool = True, residual: bool = False, scale: float = 1.0
) -> Arguments:
    weight = make.fp8_weight(N, K, rows=rows)
    return *operand(make, M, K, cast), *weight, make.dtype, make.input(M, N) if residual else None, scale


@cases(
    Case("tiny", counts=[16], N=16, K=128),
    Case("several experts", counts=[16, 32, 16], N=32, K=256),
    ragged(counts=[3, 19, 1], N=131, K=150),
    Case("idle experts", counts=[0, 5, 0, 2, 0], N=21, K=150),
    Case("masked layout", counts=[3, 0, 18], N=21, K=150, room=20),
    Case("strided", counts=[3, 7], N=21, K=150, rows=16, strided=True),
    Case("64 rows to a scale", counts=[3, 2], N=70, K=37, rows=64),
    Case("8 rows to a scale", once=True, counts=[3, 2], N=24, K=37, rows=8),
    Case("only the weights in fp8", counts=[3, 0, 18], N=21, K=150, rows=16, room=20, cast=False),
    Case("a crowded expert", counts=[1, 140], N=16, K=144),
    Case("deep", counts=[16], N=16, K=2100),
    large(counts=[140, 0, 9], N=135, K=140, rows=64),
    model("batch decode", decode=True, counts=[3, 0, 1, 32] * 8, N=1024, K=512, cast=False),
    model(counts=[128, 40, 0, 344] * 8, N=1024, K=512),
    bench("batch decode", decode=True, counts=[3] * 64 + [32] * 2, N=2048, K=1408, cast=False),
    bench("prompt", counts=[48] * 64 + [512] * 2, N=2048, K=1408),
    bench("batch", counts=[4096] * 8, N=7168, K=2048),
    cost=lambda x, x_scales, weight, weight_scales, starts, counts, out_dtype: scaled_cost(
        grouped_cost(x, weight, starts, counts), weight_scales
    ),
    settle=only_grouped_rows,
    dots=True,
    mistakes=[wrong_scales],
)
def fp8_grouped_linear(
    make: Maker, counts: list[int], N: int, K: int, rows: int = 128, room: int | None = None, cast: bool = True
) -> Arguments:
    """With `room`, every expert has that many rows set aside. The rows that it does not use hold NaN."""
    *starts, total = accumulate([room] * len(counts) if room else counts, initial=0)
    (x, x_scales), groups = operand(make, total, K, cast), (make.integers(starts), make.integers(counts))
    if room:
        for start, count in zip(starts, counts, strict=True):
            for unused in (x, x_scales) if x_scales is not None else (x,):
                unused[start + count : start + room] = torch.nan
    return x, x_scales, *make.fp8_weight(len(counts), N, K, rows=rows), *groups, make.dtype
