"""What the fp8 ops would give with a known mistake. The casts are judged by their bits, so these work in fp32 too."""

from collections.abc import Iterator, Sequence
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from scratch_reference import OPS, fp8
from scratch_reference.fp8 import FP8, LARGEST

Suspect = tuple[str, Sequence[Tensor]]
Given = dict[str, Any]


def fp8_suspects(op: str, given: Given) -> Iterator[Suspect]:
    """`given` holds the call's arguments by name, in fp64."""
    if op == "cast_per_token":
        yield from casts(given["x"].float(), 1, given["group"], given["round_scale"])
    elif op == "cast_per_channel":
        yield from casts(given["x"].float(), 128, 1, given["round_scale"])
    elif op == "cast_per_block":
        yield from casts(given["x"].float(), given["rows"], given["columns"], given["round_scale"])
    elif op == "swiglu_cast":
        yield from fused_casts(given)
    elif op == "cast_back":
        yield "scale inverted", [divided_back(**given)]
        yield "argument ignored:`scales`", [given["values"].to(given["dtype"])]
    elif op in ("fp8_linear", "fp8_grouped_linear"):
        yield from products(op, given)


def casts(x: Tensor, rows: int, columns: int, round_scale: bool) -> Iterator[Suspect]:
    def tops(x: Tensor) -> Tensor:
        return F.max_pool2d(F.pad(x, (0, -x.shape[1] % columns, 0, -len(x) % rows))[None], (rows, columns))[0]

    def each(scales: Tensor) -> Tensor:
        return fp8.cast_back(torch.ones_like(x), scales, rows, columns, torch.float32)

    def cast(top: Tensor) -> list[Tensor]:
        return [rounded(x * each(largest / top)), top / largest]

    values, scales = fp8.cast_per_block(x, rows, columns, round_scale)
    top = tops(x.abs()).clamp(min=1e-4)
    largest = torch.full_like(top, LARGEST)
    yield "scale inverted", [values, 1 / scales if round_scale else largest / top]
    if round_scale:
        lower = torch.exp2((top / largest).log2().floor())
        for other in (lower, 2 * lower, torch.exp2((top / largest).log2().round())):
            yield "scale rounded wrongly", [rounded(x / each(other)), other]
        yield "scale rounded wrongly", [cast(top)[0], scales]
        return

    yield "no floor under the maximum", cast(tops(x.abs()))
    yield "maximum without abs", cast(tops(x).clamp(min=1e-4))
    yield "rounded twice", [rounded(cut_to_fp16(x * each(largest / top))), scales]
    for scale, stretch in product((scales, top * (1 / largest)), (largest / top, largest * (1 / top), 1 / scales)):
        for stretched in (x * each(stretch), x * each(1 / scale), x / each(scale), x * LARGEST / each(top)):
            yield "arithmetic reordered", [rounded(stretched), scale]


def rounded(x: Tensor) -> Tensor:
    return x.clamp(-LARGEST, LARGEST).to(FP8)


def cut_to_fp16(x: Tensor) -> Tensor:
    return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)


def fused_casts(given: Given) -> Iterator[Suspect]:
    def but(last_step: Any = fp8.cast_per_token, **changes: Any) -> Sequence[Tensor]:
        return OPS["swiglu_cast"](**given | changes, swiglu=OPS["swiglu"], cast_per_token=last_step)

    values, scales = but()
    yield "scale inverted", [values, 1 / scales]
    yield "rounded before the cast", but(lambda y, group: fp8.cast_per_token(y.bfloat16(), group))
    yield "halves swapped", but(x=given["x"].roll(values.shape[1], dims=1))
    yield "dropped row read", but(experts=None)[:1]  # what a NaN does to a maximum varies
    if limit := given["limit"]:
        yield "gate capped from below", but(x=given["x"].clamp(min=-limit))


def divided_back(values: Tensor, scales: Tensor, rows: int, columns: int, dtype: torch.dtype) -> Tensor:
    return (values.float() / fp8.cast_back(torch.ones_like(values), scales, rows, columns, torch.float32)).to(dtype)


def products(op: str, given: Given) -> Iterator[Suspect]:
    def but(**changes: Tensor) -> list[Tensor]:
        return [OPS[op](**given | changes)]

    scales = {name: given[name] for name in ("x_scales", "weight_scales") if given[name] is not None}
    for step in (0, -1):
        frozen = {name: each[..., step, None].expand_as(each) for name, each in scales.items()}
        yield "one scale for all of K", but(**frozen)
        yield from (("one scale for all of K", but(**{name: each})) for name, each in frozen.items())
    ones = {name: torch.ones_like(each) for name, each in scales.items()}
    yield from ((f"argument ignored:`{name}`", but(**{name: each})) for name, each in ones.items())
    yield "argument ignored:`x_scales` and `weight_scales`", but(**ones)
    yield "scale inverted", but(**{name: 1 / each for name, each in scales.items()})

    weight_scales = scales["weight_scales"]
    yield "another block's scale", but(weight_scales=weight_scales[..., :1, :].expand_as(weight_scales))
    if op == "fp8_grouped_linear":
        yield "another block's scale", but(weight_scales=weight_scales[:1].expand_as(weight_scales))
