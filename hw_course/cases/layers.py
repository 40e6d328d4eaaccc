"""Cases for whole layers."""

from typing import Any

import torch
from torch import Tensor

from hw_course.cases.attention import paged
from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.dense import no_residual
from hw_course.cases.moe import GRANITE, V2_LITE, V3
from hw_course.cases.table import Arguments, Case, bench, cases, large, model, ragged
from scratch_reference.moe import Routing, route
from scratch_reference.norms import rms_norm

SMALL_V3 = V3._replace(top_k=2, groups=3, top_groups=2)
FEED_FORWARD = (
    Case("tiny", tokens=(1,), width=16, hidden=32),
    ragged(tokens=(1, 1), width=37, hidden=50),
    Case("several tokens", tokens=(2, 3), width=37, hidden=21),
    Case("strided", tokens=(3,), width=21, hidden=19, strided=True),
    model("decode", decode=True, tokens=(1,), width=2048, hidden=6144),
)


@cases(*FEED_FORWARD, dots=True, mistakes=[no_residual])
def mlp(make: Maker, tokens: tuple[int, ...], width: int, hidden: int) -> Arguments:
    x = make.input(*tokens, width)
    return x, make.gain(width), 1e-5, make.weight(2 * hidden, width), make.weight(width, hidden)


@cases(
    *FEED_FORWARD,
    Case("one strided token", tokens=(1,), width=21, hidden=19, strided=True),
    large("one long row", tokens=(1,), width=2100, hidden=19),
    bench("decode", decode=True, tokens=(1,), width=1280, hidden=5120),
    dots=True,
    mistakes=[no_residual],
)
def gelu_mlp(make: Maker, tokens: tuple[int, ...], width: int, hidden: int) -> Arguments:
    up, down = (make.weight(hidden, width), make.bias(hidden)), (make.weight(width, hidden), make.bias(width))
    return make.input(*tokens, width), make.gain(width), make.bias(width), 1e-5, *up, *down


# `widths` is (latent, rotary, nope, Dv).
@cases(
    Case("tiny", lengths=[3], heads=2, widths=(16, 16, 16, 16), page=16),
    ragged(lengths=[19], heads=3, widths=(24, 6, 10, 12), page=5),
    Case("several sequences", lengths=[0, 21, 7], heads=2, widths=(24, 6, 10, 12), page=8),
    Case("strided", lengths=[9, 4], heads=3, widths=(24, 6, 10, 12), page=8, strided=True),
    Case("long", lengths=[150], heads=2, widths=(24, 6, 10, 12), page=64),
    large("a model's widths", lengths=[70], heads=2, widths=(512, 64, 128, 128), page=64),
    model(lengths=[576], heads=16, widths=(512, 64, 128, 128), page=64),
    model("batch", lengths=[576] * 32, heads=16, widths=(512, 64, 128, 128), page=64),
    writes=[8],
    dots=True,
)
def absorbed_mla(make: Maker, lengths: list[int], heads: int, widths: tuple[int, ...], page: int) -> Arguments:
    batch, (latent, rotary, nope, Dv) = len(lengths), widths
    q, kv = make.input(batch, 1, heads, nope + rotary), make.input(batch, 1, latent + rotary).mul_(2)
    ups = make.weight(heads, latent, nope), make.weight(heads, Dv, latent)
    cache = paged(make, lengths, page, latent + rotary, spare=1)
    positions = make.integers([[length] for length in lengths], torch.int64)
    angles = make.angles(batch, 1, rotary // 2)
    return q, kv, make.gain(latent), 1e-6, *angles, *ups, *cache, positions, (latent + rotary) ** -0.5


def clearest_first(make: Maker, logits: Tensor, bias: Tensor | None, routing: Routing) -> Tensor:
    """The tokens in order, starting with those whose choice of experts no rounding error could change."""
    choices = [route(logits + 0.03 * make.normal(*logits.shape), bias, routing)[1].sort().values for _ in range(32)]
    return (torch.stack(choices) != choices[0]).sum(dim=(0, 2)).argsort(stable=True)


def routed_tokens(make: Maker, tokens: int, width: int, routed: int, routing: Routing, offset: float = 0) -> Arguments:
    """The arguments of an MoE layer that come before the experts' weights."""
    gain, router = make.gain(width), make.weight(routed, width)
    if (
        offset and make.dtype != torch.float32
    ):  # it adds the same to every logit, which matters only if they are rounded
        router += offset * make.weight(1, width)
    bias = make.place(make.normal(routed) / 8, torch.float32) if routing.sigmoid else None
    candidates = 2 * make.normal(32 * tokens, width)
    order = clearest_first(make, rms_norm(candidates, gain, 1e-6) @ router.float().T, bias, routing)
    return make.place(candidates[order[:tokens]]), gain, 1e-6, router, bias, routing


@cases(
    Case("tiny", tokens=1, width=16, hidden=16, routed=4, routing=Routing(1)),
    Case("two experts", tokens=1, width=21, hidden=19, routed=5, routing=Routing(2, normalize=True, scale=0.5)),
    Case("several tokens", tokens=5, width=21, hidden=19, routed=5, routing=Routing(2, shared=1)),
    Case("large logits", tokens=4, width=21, hidden=5, routed=5, routing=Routing(2), offset=300),
    Case("more experts than channels", once=True, tokens=2, width=5, hidden=7, routed=20, routing=Routing(8)),
    Case("sigmoid groups", tokens=1, width=21, hidden=19, routed=9, routing=SMALL_V3),
    Case("biased tokens", once=True, tokens=16, width=21, hidden=5, routed=9, routing=Routing(4, sigmoid=True)),
    Case("strided", tokens=1, width=21, hidden=19, routed=5, routing=Routing(2, shared=2), strided=True),
    Case("many tokens", once=True, tokens=65, width=5, hidden=7, routed=3, routing=Routing(2)),
    large("one long row", tokens=1, width=2100, hidden=5, routed=3, routing=Routing(1)),
    large("wide experts", tokens=1, width=5, hidden=1500, routed=3, routing=Routing(1)),
    large("many slots", tokens=1, width=21, hidden=19, routed=12, routing=V2_LITE),
    model("decode", decode=True, tokens=1, width=1024, hidden=512, routed=32, routing=GRANITE),
    bench("decode", decode=True, tokens=1, width=2048, hidden=1408, routed=64, routing=V2_LITE),
    bench("batch decode", decode=True, tokens=32, width=2048, hidden=1408, routed=64, routing=V2_LITE),
    dots=True,
    mistakes=[no_residual],
)
def moe(make: Maker, hidden: int, **sizes: Any) -> Arguments:
    experts, width = sizes["routed"] + sizes["routing"].shared, sizes["width"]
    return *routed_tokens(make, **sizes), make.weight(experts, 2 * hidden, width), make.weight(experts, width, hidden)
