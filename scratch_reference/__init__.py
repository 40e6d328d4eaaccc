"""Every op in plain PyTorch: the specification that kernels are held to.

An op takes tensors and scalars, and returns fresh tensors; only a cache argument is ever written. The last axis
of every tensor is contiguous, other strides are free, and a width need not be a power of two.

A fusion is an op made of other ops, its parts, which it takes as keyword-only arguments.
"""

from collections.abc import Callable
from inspect import Parameter, isfunction, signature
from typing import Any

from scratch_reference import (
    activations,
    attention,
    basics,
    caching,
    dense,
    fp8,
    fp8_layers,
    fusions,
    layers,
    moe,
    norms,
    rotary,
    sparse,
    tokens,
    workshops,
)  # fmt: skip

Op = Callable[..., Any]

# Parts come before the fusions that hold them.
TOPICS = (
    basics,
    activations,
    tokens,
    norms,
    dense,
    rotary,
    attention,
    caching,
    sparse,
    moe,
    fp8,
    fusions,
    layers,
    fp8_layers,
    workshops,
)
OPS: dict[str, Op] = {
    name: member
    for topic in TOPICS
    for name, member in vars(topic).items()
    if isfunction(member) and member.__module__ == topic.__name__ and not name.startswith("_")
}

# These read a tensor's values on the host, which a CUDA graph cannot replay.
WAITS_FOR_DEVICE = frozenset({"grouped_linear", "fp8_grouped_linear"})


def parts_of(op: Op) -> list[str]:
    """The ops that must be handed to this one."""
    parameters = signature(op).parameters.values()
    return [each.name for each in parameters if each.kind is Parameter.KEYWORD_ONLY and each.name in OPS]


def all_parts(name: str) -> set[str]:
    """A fusion's parts, their parts, and so on down."""
    return {each for part in parts_of(OPS[name]) for each in (part, *all_parts(part))}
