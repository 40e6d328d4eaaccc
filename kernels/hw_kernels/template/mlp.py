"""Assemble Llama's feed-forward layer: x + down(swiglu(gate_up(norm(x)))).

There is no kernel to write here. The ops that the plan chooses for this layer are passed in as arguments, and your task
is to connect them. Their signatures are in `scratch_reference`.

Check your work with `hw check mlp`. If you are stuck, add --hint or --debug.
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
    # TODO: call each op once. Do not add the residual with `+`, which would read and write memory once more. One of the
    # ops can add the residual for you.
    raise NotImplementedError("TODO: put your code in place of this line")
