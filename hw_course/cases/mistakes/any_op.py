"""Mistakes that any op may have. They are tried after the op's own."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.check.mistakes import Mistake, Mistakes

NEUTRAL: dict[str, float] = {  # the value at which an argument has no effect
    **dict.fromkeys(("bias", "router_bias", "shift", "residual", "eps"), 0),
    **dict.fromkeys(("scale", "gain", "weights"), 1),
    **dict.fromkeys(("causal", "round_scale"), False),
    "limit": torch.inf,
}


def ignored(argument: str, shows: bool) -> Mistake:
    return Mistake("argument ignored", shows, f"`{argument}`")


def ignored_arguments(call: Call) -> Mistakes:
    for name, value in call.given.items():
        if name in NEUTRAL and value is not None:
            without = torch.full_like(value, NEUTRAL[name]) if isinstance(value, Tensor) else NEUTRAL[name]
            yield ignored(name, call.as_if(**{name: without}))
    if routing := call.given.get("routing"):
        for name, value in {"normalize": False, "scale": 1.0, "groups": 1}.items():
            yield ignored(f"routing.{name}", call.as_if(routing=routing._replace(**{name: value})))


def exchanged_axes(call: Call) -> Mistakes:
    def exchanges(x: Any) -> Iterator[Tensor]:
        if isinstance(x, Tensor) and x.is_floating_point():
            yield from (x.transpose(axis, -1) for axis in range(x.ndim - 1) if x.shape[axis] == x.shape[-1] > 1)

    for name, value in call.given.items():
        yield Mistake("strides swapped", any(call.as_if(**{name: x}) for x in exchanges(value)))
    yield Mistake("strides swapped", any(map(call.gave, exchanges(call.reference()[0]))))
