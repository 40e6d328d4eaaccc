"""Cases for the layers whose weights are in fp8."""

from typing import Any

from hw_course.cases.inputs import Maker
from hw_course.cases.layers import routed_tokens
from hw_course.cases.moe import GRANITE, V2_LITE
from hw_course.cases.table import Arguments, Case, bench, cases, model, ragged
from scratch_reference.moe import Routing

# When activations are cast to fp8, a tiny difference can round one the other way, by a sixteenth of its size.
CAST: dict[str, Any] = {"cast": True, "slack": 8}

PROJECTIONS = (
    Case("tiny", M=1, N=16, K=16),
    ragged(M=1, N=37, K=150, rows=16),
    Case("several tokens", M=3, N=37, K=150, rows=16),
    Case("strided", M=1, N=21, K=150, strided=True),
    Case("cast", M=3, N=21, K=150, **CAST),
    model("decode", decode=True, M=1, N=3648, K=2048),
    model(M=512, N=3648, K=2048, rows=64, **CAST),
)


@cases(*PROJECTIONS, dots=True)
def fp8_project(make: Maker, M: int, N: int, K: int, rows: int = 128, cast: bool = False) -> Arguments:
    return make.input(1, M, K), *make.fp8_weight(N, K, rows=rows), cast, make.input(1, M, N), 0.22


@cases(*PROJECTIONS, dots=True)
def fp8_norm_linear(make: Maker, M: int, N: int, K: int, rows: int = 128, cast: bool = False) -> Arguments:
    return make.input(1, M, K), make.gain(K), 1e-5, *make.fp8_weight(N, K, rows=rows), cast


@cases(
    Case("tiny", tokens=1, width=16, hidden=16),
    ragged(tokens=1, width=140, hidden=24, rows=8),
    Case("several tokens", tokens=3, width=21, hidden=140),
    Case("cast", tokens=3, width=140, hidden=130, **CAST),
    model("decode", decode=True, tokens=1, width=2048, hidden=10944, rows=64),
    dots=True,
)
def fp8_mlp(make: Maker, tokens: int, width: int, hidden: int, rows: int = 128, cast: bool = False) -> Arguments:
    gate_up, down = make.fp8_weight(2 * hidden, width, rows=rows), make.fp8_weight(width, hidden)
    return make.input(tokens, width), make.gain(width), 1e-5, *gate_up, *down, cast


@cases(
    Case("tiny", tokens=1, width=16, hidden=16, routed=4, routing=Routing(1)),
    ragged(tokens=1, width=140, hidden=19, routed=5, routing=Routing(2, shared=1), rows=8),
    Case("strided", tokens=1, width=21, hidden=130, routed=3, routing=Routing(2, normalize=True), strided=True),
    Case("several tokens", tokens=3, width=21, hidden=19, routed=5, routing=Routing(2, shared=1)),
    Case("biased tokens", once=True, tokens=16, width=21, hidden=5, routed=9, routing=Routing(4, sigmoid=True)),
    Case("cast", tokens=3, width=140, hidden=19, routed=5, routing=Routing(2), **CAST),
    model("decode", decode=True, tokens=1, width=1024, hidden=512, routed=32, routing=GRANITE),
    bench("decode", decode=True, tokens=1, width=2048, hidden=1408, routed=64, routing=V2_LITE),
    dots=True,
)
def fp8_moe(make: Maker, hidden: int, rows: int = 128, cast: bool = False, **sizes: Any) -> Arguments:
    experts, width = sizes["routed"] + sizes["routing"].shared, sizes["width"]
    gate_up = make.fp8_weight(experts, 2 * hidden, width, rows=rows)
    down = make.fp8_weight(experts, width, hidden, rows=rows)
    return *routed_tokens(make, **sizes), *gate_up, *down, cast
