"""Assemble Llama's feed-forward layer: x + down(swiglu(gate_up(norm(x)))).

There is no kernel to write here. The ops that the plan chooses for this layer are passed in as arguments, and your task
is to connect them. Their signatures are in `scratch_reference`.
"""

from torch import Tensor

from scratch_reference.fusions import Part


def mlp(
    x: Tensor,
    gain: Tensor,
    eps: float,
    gate_up: Tensor,
    down: Tensor,
    *,
    rms_norm: Part,
    linear_swiglu: Part,
    linear: Part,
) -> Tensor:
    """x [..., width], gain [width], gate_up [2 × hidden, width], down [width, hidden] -> [..., width]"""
    # SOLUTION: call each op once. Do not add the residual with `+`, which would read and write memory once more. One of
    # the ops can add the residual for you.
    normed = rms_norm(x, gain, eps)
    hidden = linear_swiglu(normed, gate_up)
    return linear(hidden, down, residual=x)
    # END SOLUTION
