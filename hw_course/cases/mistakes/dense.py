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
    for block in (*call.blocks, len(k)):
        yield weight * (k < block), weight * (k // block == k[-1] // block)


def tiles_of_the_sum(call: Call) -> Mistakes:
    for first, last in first_and_last_tiles(call, call.given["weight"]):
        yield Mistake("= for +=", call.as_if(weight=last))
        yield Mistake("first tile only", call.as_if(weight=first))


def last_tap_only(call: Call) -> Mistakes:
    weight = call.given["weight"]
    last_tap = F.pad(weight[:, -1:], (0, 0, weight.shape[1] - 1, 0))
    yield Mistake("= for +=", any(call.as_if(weight=last) for _, last in first_and_last_tiles(call, last_tap)))


def wrong_gemm(call: Call) -> Mistakes:
    a, b, c, _ = call.given.values()
    product = dense.gemm_nt(a, b)
    if c is not None:
        yield ignored("c", call.gave(product))
        yield Mistake("rounded before the sum", call.gave(product + c.bfloat16()), "`c`")
        yield Mistake("rounded before the sum", call.gave(product.bfloat16() + c), "the product")
    k = torch.arange(b.shape[1], device=b.device)
    for block in call.blocks:
        yield Mistake("= for +=", call.gave(dense.gemm_nt(a, b * (k // block == (len(k) - 1) // block), c)))
        yield Mistake("first tile only", call.gave(dense.gemm_nt(a, b * (k < block), c)))


def no_residual(call: Call) -> Mistakes:
    yield Mistake("argument ignored", call.gave(call.reference()[0] - call.given["x"]), "the residual `x`")


def wrong_rotation_in_mla(call: Call) -> Mistakes:
    yield Mistake("rotated backwards", call.as_if(sin=-call.given["sin"]))
    layer = OPS[call.entry.op]
    parts = {name: bound(name) for name in parts_of(layer)}
    parts["rope"] = lambda x, cos, sin, interleaved: rotary.rope(x, cos, sin)
    yield Mistake("wrong RoPE pairing", call.gave(layer(*copies(tuple(call.given.values())), **parts)))
