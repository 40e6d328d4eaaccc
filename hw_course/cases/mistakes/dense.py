"""Likely mistakes of the matrix products, and of the layers that are made from them."""

from collections.abc import Iterator

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.judge import bound, copies
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference import OPS, dense, parts_of, rotary


def first_and_last_tiles(call: Call, weight: Tensor) -> Iterator[tuple[Tensor, Tensor]]:
    """For each block size: the weight with only its first tile along K, and with only its last."""
    k = torch.arange(weight.shape[-1], device=weight.device)
    for block in call.blocks:
        yield weight.where(k < block, 0), weight.where(k // block == (len(k) - 1) // block, 0)


def tiles_of_the_sum(call: Call) -> Mistakes:
    name = "weight" if "weight" in call.given else "b"
    for first, last in first_and_last_tiles(call, call.given[name]):
        yield Mistake("= for +=", call.as_if(**{name: last}))
        yield Mistake("first tile only", call.as_if(**{name: first}))


def last_tap_only(call: Call) -> Mistakes:
    weight = call.given["weight"]
    last_tap = F.pad(weight[:, -1:], (0, 0, weight.shape[1] - 1, 0))
    last_tiles = [last for _, last in first_and_last_tiles(call, last_tap)]
    yield Mistake("= for +=", any(call.as_if(weight=each) for each in (*last_tiles, last_tap)))


def wrong_gemm(call: Call) -> Mistakes:
    a, b, c, _ = call.given.values()
    product = dense.gemm_nt(a, b)
    if c is not None:
        yield ignored("c", call.gave(product))
        yield Mistake("rounded before the sum", call.gave(product + c.bfloat16()), "`c`")
        yield Mistake("rounded before the sum", call.gave(product.bfloat16() + c), "the product")


def no_residual(call: Call) -> Mistakes:
    yield Mistake("argument ignored", call.gave(call.reference()[0] - call.given["x"]), "the residual `x`")


def wrong_rotation_in_mla(call: Call) -> Mistakes:
    yield Mistake("rotated backwards", call.as_if(sin=-call.given["sin"]))
    layer = OPS[call.entry.op]
    parts = {name: bound(name) for name in parts_of(layer)}
    parts["rope"] = lambda x, cos, sin, interleaved: rotary.rope(x, cos, sin)
    yield Mistake("wrong RoPE pairing", call.gave(layer(*copies(tuple(call.given.values())), **parts)))
