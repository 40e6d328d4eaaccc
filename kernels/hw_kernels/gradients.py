"""For each op of a dense decoder: how the backward ops give the gradients of its arguments.

A rule is given the plan's ops, dy, and the op's arguments. It returns the gradients by the arguments' names. A fused
kernel keeps nothing between its parts, so a fusion's rule computes those values again. That costs some time, and it
saves most of a layer's memory.
"""

from collections.abc import Callable

import torch
from torch import Tensor

from hw_kernels.plan import Ops

Gradients = dict[str, Tensor]


def embedding(ops: Ops, dy: Tensor, ids: Tensor, table: Tensor, scale: float) -> Gradients:
    """There is no backward op for this. PyTorch adds each row of dy to its token's row."""
    return {"table": torch.ops.aten.embedding_dense_backward(dy * scale, ids, len(table), -1, False)}


def rms_norm(ops: Ops, dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> Gradients:
    dx, dweight = ops.rms_norm_backward(dy, x, weight, eps)
    return {"x": dx, "weight": dweight}


def swiglu(ops: Ops, dy: Tensor, x: Tensor) -> Gradients:
    return {"x": ops.swiglu_backward(dy, x)}


def rope(ops: Ops, dy: Tensor, x: Tensor, cos: Tensor, sin: Tensor, interleaved: bool) -> Gradients:
    return {"x": ops.rope_backward(dy, cos, sin, interleaved)}


def linear(
    ops: Ops, dy: Tensor, x: Tensor, weight: Tensor, bias: Tensor | None, residual: object, scale: float, _: object
) -> Gradients:
    dx, dweight = ops.linear_backward(dy.to(x.dtype), x, weight, scale)
    dbias = {} if bias is None else {"bias": dy.reshape(-1, len(bias)).sum(dim=0) * scale}
    return {"x": dx, "weight": dweight, "residual": dy, **dbias}


def norm_linear(
    ops: Ops, dy: Tensor, x: Tensor, gain: Tensor, eps: float, weight: Tensor, scale: float, _: object
) -> Gradients:
    dnormed, dweight = ops.linear_backward(dy.to(x.dtype), ops.rms_norm(x, gain, eps), weight, scale)
    dx, dgain = ops.rms_norm_backward(dnormed, x, gain, eps)
    return {"x": dx, "gain": dgain, "weight": dweight}


def linear_swiglu(ops: Ops, dy: Tensor, x: Tensor, weight: Tensor) -> Gradients:
    dx, dweight = ops.linear_backward(ops.swiglu_backward(dy, ops.linear(x, weight)), x, weight, 1.0)
    return {"x": dx, "weight": dweight}


def mlp(ops: Ops, dy: Tensor, x: Tensor, gain: Tensor, eps: float, gate_up: Tensor, down: Tensor) -> Gradients:
    normed = ops.rms_norm(x, gain, eps)
    both = ops.linear(normed, gate_up)
    dhidden, ddown = ops.linear_backward(dy, ops.swiglu(both), down, 1.0)
    dnormed, dgate_up = ops.linear_backward(ops.swiglu_backward(dhidden, both), normed, gate_up, 1.0)
    dx, dgain = ops.rms_norm_backward(dnormed, x, gain, eps)
    return {"x": dx + dy, "gain": dgain, "gate_up": dgate_up, "down": ddown}  # the residual passes dy straight to x


# The last two rules are also given what the forward pass saved.


def attention(
    ops: Ops, dy: Tensor, q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool, out: Tensor, lse: Tensor
) -> Gradients:
    dq, dk, dv = ops.attention_backward(dy, q, k, v, out, lse, scale, causal)
    return {"q": dq, "k": dk, "v": dv}


def linear_cross_entropy(
    ops: Ops, dy: Tensor, x: Tensor, weight: Tensor, targets: Tensor, scale: float, dx: Tensor, dweight: Tensor
) -> Gradients:
    return {"x": dx * dy, "weight": dweight * dy}


RULES: dict[str, Callable[..., Gradients]] = {
    rule.__name__: rule
    for rule in (
        embedding, rms_norm, swiglu, rope, linear, norm_linear, linear_swiglu, mlp, attention, linear_cross_entropy
    )
}  # fmt: skip
