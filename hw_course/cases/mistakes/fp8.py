"""Likely mistakes of the fp8 ops. A cast is compared bit for bit, so its mistakes are computed in fp32."""

from itertools import product

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference import OPS, fp8
from scratch_reference.fp8 import FP8, LARGEST


def block_shape(call: Call) -> tuple[int, int]:
    """The rows and columns that share one scale."""
    if call.entry.op == "cast_per_token":
        return 1, call.given["group"]
    return (128, 1) if call.entry.op == "cast_per_channel" else (call.given["rows"], call.given["columns"])


def wrong_cast(call: Call) -> Mistakes:
    rows, columns = block_shape(call)
    x, round_scale = call.given["x"].float(), call.given["round_scale"]

    def block_maxima(x: Tensor) -> Tensor:
        return F.max_pool2d(F.pad(x, (0, -x.shape[1] % columns, 0, -len(x) % rows))[None], (rows, columns))[0]

    def per_element(scales: Tensor) -> Tensor:
        return fp8.cast_back(torch.ones_like(x), scales, rows, columns, torch.float32)

    def cast(top: Tensor) -> list[Tensor]:
        return [rounded(x * per_element(largest / top)), top / largest]

    values, scales = fp8.cast_per_block(x, rows, columns, round_scale)
    top = block_maxima(x.abs()).clamp(min=1e-4)
    largest = torch.full_like(top, LARGEST)
    yield Mistake("scale inverted", call.gave(values, 1 / scales if round_scale else largest / top))
    if round_scale:
        lower = torch.exp2((top / largest).log2().floor())
        for other in (lower, 2 * lower, torch.exp2((top / largest).log2().round())):
            yield Mistake("scale rounded wrongly", call.gave(rounded(x / per_element(other)), other))
        yield Mistake("scale rounded wrongly", call.gave(cast(top)[0], scales))
        return

    yield Mistake("no floor under the maximum", call.gave(*cast(block_maxima(x.abs()))))
    yield Mistake("maximum without abs", call.gave(*cast(block_maxima(x).clamp(min=1e-4))))
    yield Mistake("rounded twice", call.gave(rounded(cut_to_fp16(x * per_element(largest / top))), scales))
    for scale, stretch in product((scales, top * (1 / largest)), (largest / top, largest * (1 / top), 1 / scales)):
        for stretched in (
            x * per_element(stretch),
            x * per_element(1 / scale),
            x / per_element(scale),
            x * LARGEST / per_element(top),
        ):
            yield Mistake("arithmetic reordered", call.gave(rounded(stretched), scale))


def rounded(x: Tensor) -> Tensor:
    return x.clamp(-LARGEST, LARGEST).to(FP8)


def cut_to_fp16(x: Tensor) -> Tensor:
    return (x.view(torch.int32) & ~0x1FFF).view(torch.float32)


def wrong_fused_cast(call: Call) -> Mistakes:
    def cast_from_bf16(y: Tensor, group: int) -> tuple[Tensor, Tensor]:
        return fp8.cast_per_token(y.bfloat16(), group)

    x, (values, scales) = call.given["x"], call.reference()
    yield Mistake("scale inverted", call.gave(values, 1 / scales))
    through_bf16 = OPS["swiglu_cast"](**call.given, swiglu=OPS["swiglu"], cast_per_token=cast_from_bf16)
    yield Mistake("rounded before the cast", call.gave(*through_bf16))
    yield Mistake("halves swapped", call.as_if(x=x.roll(values.shape[1], dims=1)))
    # Only the values are compared: kernels differ in what a NaN does to a maximum, and so to a scale.
    yield Mistake("dropped row read", call.gave(call.reference(experts=None)[0]))
    if limit := call.given["limit"]:
        yield Mistake("gate capped from below", call.as_if(x=x.clamp(min=-limit)))


def wrong_cast_back(call: Call) -> Mistakes:
    values, scales, rows, columns, dtype = call.given.values()
    spread = fp8.cast_back(torch.ones_like(values), scales, rows, columns, torch.float32)
    yield Mistake("scale inverted", call.gave((values.float() / spread).to(dtype)))
    yield ignored("scales", call.gave(values.to(dtype)))


def wrong_scales(call: Call) -> Mistakes:
    scales = {name: call.given[name] for name in ("x_scales", "weight_scales") if call.given[name] is not None}
    for step in (0, -1):
        frozen = {name: each[..., step, None].expand_as(each) for name, each in scales.items()}
        yield Mistake("one scale for all of K", call.as_if(**frozen))
        yield Mistake("one scale for all of K", any(call.as_if(**{name: each}) for name, each in frozen.items()))
    ones = {name: torch.ones_like(each) for name, each in scales.items()}
    yield from (ignored(name, call.as_if(**{name: each})) for name, each in ones.items())
    yield Mistake("argument ignored", call.as_if(**ones), "`x_scales` and `weight_scales`")
    yield Mistake("scale inverted", call.as_if(**{name: 1 / each for name, each in scales.items()}))

    weight_scales = scales["weight_scales"]  # the first row of blocks, and then the first expert if there is one
    for first in (weight_scales[..., :1, :], weight_scales[:1]):
        yield Mistake("another block's scale", call.as_if(weight_scales=first.expand_as(weight_scales)))
