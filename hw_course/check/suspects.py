"""What an op would give if it had a known mistake. A student's output that matches one of these has that mistake."""

from collections.abc import Callable, Iterator, Sequence
from itertools import product
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, copies, reference_outputs
from hw_course.check.attention_suspects import attention_suspects
from hw_course.check.fp8_suspects import fp8_suspects
from hw_course.check.production_suspects import production_suspects
from hw_course.check.workshop_suspects import workshop_suspects
from scratch_reference import OPS, parts_of

Suspect = tuple[str, Sequence[Tensor]]  # a mistake, perhaps with a detail after a colon; the outputs that it gives


class Call:
    """A call in fp64, to be made again with some argument changed."""

    def __init__(self, op: str, arguments: Sequence[Any]) -> None:
        self.op, self.entry = op, TABLE[op]
        self.given = dict(zip(self.entry.parameters, copies(tuple(arguments), torch.float64), strict=False))

    def but(self, **changes: Any) -> list[Tensor]:
        return reference_outputs(self.entry, tuple((self.given | changes).values()))


def suspects(op: str, arguments: Sequence[Any], blocks: Sequence[int]) -> Iterator[Suspect]:
    """`blocks` are the block sizes that the kernel was seen to use."""
    call = Call(op, arguments)
    yield from attention_suspects(op, call.given, blocks)
    yield from production_suspects(op, call.given, blocks)
    yield from fp8_suspects(op, call.given)
    yield from workshop_suspects(op, call.given, blocks)
    for family in FAMILIES.get(op, ()):
        yield from family(call, blocks)
    yield from ignored_arguments(call)
    yield from exchanged_axes(call)


def ignored_arguments(call: Call) -> Iterator[Suspect]:
    neutral: dict[str, float] = {"bias": 0, "router_bias": 0, "shift": 0, "residual": 0, "eps": 0, "scale": 1}
    neutral |= {"gain": 1, "weights": 1, "causal": False, "round_scale": False, "limit": torch.inf}
    neutral |= {"weight": 1} if call.op.endswith("norm") else {}
    for name, value in call.given.items():
        if name in neutral and value is not None:
            without = torch.full_like(value, neutral[name]) if isinstance(value, Tensor) else neutral[name]
            yield f"argument ignored:`{name}`", call.but(**{name: without})
    if routing := call.given.get("routing"):
        for name, value in {"normalize": False, "scale": 1.0, "groups": 1}.items():
            yield f"argument ignored:`routing.{name}`", call.but(routing=routing._replace(**{name: value}))
    if call.op in ("mlp", "gelu_mlp", "moe"):
        yield "argument ignored:the residual `x`", [call.but()[0] - call.given["x"]]


def exchanged_axes(call: Call) -> Iterator[Suspect]:
    def exchanges(x: Any) -> Iterator[Tensor]:
        if isinstance(x, Tensor) and x.is_floating_point():
            yield from (x.transpose(axis, -1) for axis in range(x.ndim - 1) if x.shape[axis] == x.shape[-1] > 1)

    for name, value in call.given.items():
        yield from (("strides swapped", call.but(**{name: x})) for x in exchanges(value))
    yield from (("strides swapped", [x]) for x in exchanges(call.but()[0]))


def tiles_of_the_sum(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    weight = call.given["weight"]
    k = torch.arange(weight.shape[-1], device=weight.device)
    last_tap = [F.pad(weight[:, -1:], (0, 0, weight.shape[1] - 1, 0))] if call.op == "conv1d" else []
    for block, kept in product([*blocks, len(k)], [weight, *last_tap]):
        yield "= for +=", call.but(weight=kept * (k // block == k[-1] // block))
        yield "first tile only", call.but(weight=weight * (k < block))


def blocks_of_the_row(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    x = call.given["x"]
    for block in blocks:
        yield "= for +=", call.but(x=x.split(block, dim=1)[-1])
        yield "first tile only", call.but(x=x[:, :block])
        yield "offsets not moved", call.but(x=x[:, :block] * -(-x.shape[1] // block))


def bias_by_row(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    x = call.given["x"]
    if x.shape[0] == x.shape[1]:
        yield "broadcast along the wrong axis", [call.but(x=x.T)[0].T]


def misplaced_casts(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    left, right, dtype = call.given.values()
    yield "cast too late", call.but(left=left + right, right=torch.zeros_like(right))
    yield "rounded too early", call.but(left=left.to(dtype), right=right.to(dtype))


def norms(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    x, eps, width = call.given["x"], call.given["eps"], call.given["x"].shape[-1]
    for padded in {size for block in blocks for size in (block, -(-width // block) * block)} - {width}:
        if call.op != "layer_norm":  # dividing the squares by too much is a larger eps, and then a scale
            gain = "weight" if call.op == "rms_norm" else "gain"
            yield (
                "divided by BLOCK",
                call.but(eps=eps * padded / width, **{gain: call.given[gain] * (padded / width) ** 0.5}),
            )
            continue
        for mean_over, variance_over, spare in product((width, padded), (width, padded), (0, padded - width)):
            mean = x.sum(dim=-1, keepdim=True) / mean_over
            variance = ((x - mean).square().sum(dim=-1, keepdim=True) + spare * mean.square()) / variance_over
            y = (x - mean) * (variance + eps).rsqrt() * call.given["weight"] + call.given["bias"]
            yield "padding counted" if mean_over == variance_over == width else "divided by BLOCK", [y]


def zero_padding(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    x = next(iter(call.given.values()))
    for block in blocks:
        padded = F.pad(x, (0, -x.shape[-1] % block))
        if call.op == "argmax":
            yield "padding counted", call.but(x=padded)
            yield "row wider than BLOCK", call.but(x=x[..., :block])
        elif not call.given["routing"].sigmoid:
            weights, experts = call.but()
            yield "padding counted", [weights * (x.logsumexp(1) - padded.logsumexp(1)).exp()[:, None], experts]


def ties(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    if call.op == "argmax":
        x = call.given["x"]
        yield "tie to the higher index", [x.shape[-1] - 1 - call.but(x=x.flip(-1))[0]]
    elif call.given["bias"] is None:
        weights, experts = call.but(logits=call.given["logits"].flip(-1))
        yield "tie to the higher index", [weights, call.given["logits"].shape[1] - 1 - experts]


def approximate_gelu(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    x = call.given["x"] if call.op == "gelu" else F.linear(*call.given.values())
    yield "tanh approximation", [F.gelu(x, approximate="tanh")]


def halves(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    name, axis = ("x", -1) if call.op == "swiglu" else ("weight", -2)
    yield "halves swapped", call.but(**{name: call.given[name].roll(call.given[name].shape[axis] // 2, axis)})


def rotations(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    yield "rotated backwards", call.but(sin=-call.given["sin"])
    if call.op == "rope":
        yield "wrong RoPE pairing", call.but(interleaved=not call.given["interleaved"])
    else:
        parts = {name: bound(name) for name in parts_of(OPS[call.op])}
        half_split = parts | {"rope": lambda x, cos, sin, interleaved: parts["rope"](x, cos, sin)}
        yield "wrong RoPE pairing", [OPS[call.op](*copies(tuple(call.given.values())), **half_split)]


def one_slot(call: Call, blocks: Sequence[int]) -> Iterator[Suspect]:
    weights = call.given["weights"]
    for slot in (0, -1):
        yield "overwritten, not summed", call.but(weights=weights * torch.eye(weights.shape[1]).to(weights)[slot])


Family = Callable[[Call, Sequence[int]], Iterator[Suspect]]
FAMILIES: dict[str, Sequence[Family]] = {
    "row_sum": [blocks_of_the_row],
    "add_bias": [bias_by_row],
    "stereo_to_mono": [misplaced_casts],
    "gelu": [approximate_gelu],
    "swiglu": [halves],
    "argmax": [zero_padding, ties],
    "route": [zero_padding, ties],
    "rms_norm": [norms],
    "layer_norm": [norms],
    "rope": [rotations],
    "absorbed_mla": [rotations],
    "moe_reduce": [one_slot],
    **{op: [tiles_of_the_sum] for op in ("linear", "head_linear", "conv1d", "grouped_linear", "masked_grouped_linear")},
    "linear_gelu": [tiles_of_the_sum, approximate_gelu],
    "linear_swiglu": [tiles_of_the_sum, halves],
    "grouped_linear_swiglu": [tiles_of_the_sum, halves],
    "norm_linear": [tiles_of_the_sum, norms],
}
