"""Cases for the ops whose weights are in four bits."""

from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.dense import product_cost
from hw_course.cases.fp8 import scaled_cost
from hw_course.cases.inputs import Maker
from hw_course.cases.layers import routed_tokens
from hw_course.cases.mistakes.int4 import wrong_unpacking
from hw_course.cases.moe import GRANITE, V2_LITE, grouped_cost, only_grouped_rows
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, model, ragged, traffic
from scratch_reference.moe import Routing


@cases(
    Case("tiny", M=16, N=16, K=32),
    Case("several groups", M=16, N=32, K=96),
    ragged(M=19, N=21, K=45),
    Case("strided", M=3, N=21, K=45, residual=True, strided=True),
    Case("one row", M=1, N=21, K=77),
    Case("scale and residual", M=19, N=21, K=45, residual=True, scale=0.22),
    Case("output in fp32", M=2, N=21, K=45, scale=0.22, out_dtype=torch.float32),
    traffic(M=128, N=128, K=128),
    large(M=70, N=135, K=140, residual=True),
    large("one long row", M=1, N=5, K=2100),
    model("decode", decode=True, M=1, N=2048, K=10944, residual=True),
    model(M=512, N=3072, K=2048),
    bench("head", decode=True, M=1, N=102400, K=2048, out_dtype=torch.float32),
    cost=lambda x, words, scales, *others: scaled_cost(product_cost(x, words), scales),
    dots=True,
    rounds=True,
    mistakes=[wrong_unpacking],
)
def int4_linear(
    make: Maker,
    M: int,
    N: int,
    K: int,
    residual: bool = False,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Arguments:
    return make.input(M, K), *make.int4_weight(N, K), make.input(M, N) if residual else None, scale, out_dtype


def grouped_int4_cost(x: Tensor, words: Tensor, scales: Tensor, starts: Tensor, counts: Tensor) -> Cost:
    stored = scaled_cost(grouped_cost(x, words, starts, counts), scales).stored
    return Cost(2 * int(counts.sum()) * words.shape[1] * x.shape[1], stored)


@cases(
    Case("tiny", counts=[16], N=16, K=32),
    Case("several experts", counts=[16, 32], N=32, K=64),
    ragged(counts=[3, 19, 1], N=21, K=45),
    Case("idle experts", counts=[0, 5, 0, 2, 0], N=5, K=45),
    Case("masked layout", counts=[3, 0, 18], N=5, K=45, room=20),
    Case("strided", counts=[3, 7], N=21, K=45, strided=True),
    large(counts=[70, 0, 9], N=135, K=140),
    model("batch decode", decode=True, counts=[3, 0, 1, 32] * 8, N=1024, K=512),
    model(counts=[128, 40, 0, 344] * 8, N=1024, K=512),
    bench("batch decode", decode=True, counts=[3] * 64 + [32] * 2, N=2048, K=1408),
    cost=grouped_int4_cost,
    settle=only_grouped_rows,
    dots=True,
    rounds=True,
    mistakes=[wrong_unpacking],
)
def int4_grouped_linear(make: Maker, counts: list[int], N: int, K: int, room: int | None = None) -> Arguments:
    """With `room`, every expert has that many rows set aside, used or not."""
    *starts, rows = accumulate([room] * len(counts) if room else counts, initial=0)
    return make.input(rows, K), *make.int4_weight(len(counts), N, K), make.integers(starts), make.integers(counts)


@cases(
    Case("tiny", tokens=1, width=16, hidden=16),
    ragged(tokens=2, width=45, hidden=19),
    Case("several tokens", tokens=3, width=21, hidden=45),
    model("decode", decode=True, tokens=1, width=2048, hidden=10944),
    dots=True,
)
def int4_mlp(make: Maker, tokens: int, width: int, hidden: int) -> Arguments:
    gate_up, down = make.int4_weight(2 * hidden, width), make.int4_weight(width, hidden)
    return make.input(tokens, width), make.gain(width), 1e-5, *gate_up, *down


@cases(
    Case("tiny", tokens=1, width=16, hidden=16, routed=4, routing=Routing(1)),
    ragged(tokens=2, width=45, hidden=19, routed=5, routing=Routing(2, shared=1)),
    Case("strided", tokens=1, width=21, hidden=45, routed=3, routing=Routing(2, normalize=True), strided=True),
    Case("biased tokens", once=True, tokens=16, width=21, hidden=5, routed=9, routing=Routing(4, sigmoid=True)),
    model("decode", decode=True, tokens=1, width=1024, hidden=512, routed=32, routing=GRANITE),
    bench("decode", decode=True, tokens=1, width=2048, hidden=1408, routed=64, routing=V2_LITE),
    dots=True,
)
def int4_moe(make: Maker, hidden: int, **sizes: Any) -> Arguments:
    experts, width = sizes["routed"] + sizes["routing"].shared, sizes["width"]
    gate_up, down = make.int4_weight(experts, 2 * hidden, width), make.int4_weight(experts, width, hidden)
    return *routed_tokens(make, **sizes), *gate_up, *down
