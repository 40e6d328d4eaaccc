"""Every op in plain PyTorch. These functions are the specification that kernels must match.

An op takes tensors and scalars, and returns new tensors. The only argument that an op may write to is a cache. The last
axis of every tensor is contiguous, the other strides can have any value, and a width need not be a power of two.

A fusion is an op made of other ops, which are called its parts. A fusion takes its parts as keyword-only arguments.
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
    int4,
    layers,
    moe,
    norms,
    rotary,
    sparse,
    tokens,
    training,
    workshops,
)  # fmt: skip

Op = Callable[..., Any]

# Each part comes before the fusions that use it.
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
    int4,
    workshops,
    training,
)
OPS: dict[str, Op] = {
    name: member
    for topic in TOPICS
    for name, member in vars(topic).items()
    if isfunction(member) and member.__module__ == topic.__name__ and not name.startswith("_")
}

# These ops read a tensor's values on the host, and a CUDA graph cannot replay such a read.
WAITS_FOR_DEVICE = frozenset({"grouped_linear", "fp8_grouped_linear", "int4_grouped_linear"})


def parts_of(op: Op) -> list[str]:
    """The names of the ops that this op takes as its parts."""
    parameters = signature(op).parameters.values()
    return [each.name for each in parameters if each.kind is Parameter.KEYWORD_ONLY and each.name in OPS]


def all_parts(name: str) -> set[str]:
    """A fusion's parts, the parts of those parts, and so on."""
    return {each for part in parts_of(OPS[name]) for each in (part, *all_parts(part))}
