"""Likely mistakes of the matrix products, and of the layers that are made from them."""

import torch

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes
from scratch_reference import dense


def first_tile_only(call: Call) -> Mistakes:
    name = "weight" if "weight" in call.given else "b"
    k = torch.arange(call.given[name].shape[-1], device=call.given[name].device)
    for block in call.blocks:
        yield Mistake("first tile only", call.as_if(**{name: call.given[name].where(k < block, 0)}))


def wrong_gemm(call: Call) -> Mistakes:
    a, b, c, _ = call.given.values()
    product = dense.gemm_nt(a, b)
    if c is not None:
        yield ignored("c", call.gave(product))
        yield Mistake("rounded before the sum", call.gave(product + c.bfloat16()), "`c`")
        yield Mistake("rounded before the sum", call.gave(product.bfloat16() + c), "the product")


def no_residual(call: Call) -> Mistakes:
    yield Mistake("argument ignored", call.gave(call.reference()[0] - call.given["x"]), "the residual `x`")
