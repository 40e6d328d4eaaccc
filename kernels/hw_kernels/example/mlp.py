"""Assemble Llama's feed-forward layer: x + down(swiglu(gate_up(norm(x)))).

There is no kernel to write here. The ops that the plan binds in this layer are handed in, and the work is to wire
them together. Their signatures are in `scratch_reference`.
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
    # SOLUTION: call each part once. A `+` of your own would be one more trip through memory; a part can do it for you.
    normed = rms_norm(x, gain, eps)
    hidden = linear_swiglu(normed, gate_up)
    return linear(hidden, down, residual=x)
    # END SOLUTION
