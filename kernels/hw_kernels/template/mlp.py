"""Assemble Llama's feed-forward layer: x + down(swiglu(gate_up(norm(x)))).

There is no kernel to write here. The ops that the plan binds in this layer are handed in, and the work is to wire
them together. Their signatures are in `scratch_reference`.

Check it with `hw check mlp`; --hint and --debug help.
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
    # TODO: call each part once. A `+` of your own would be one more trip through memory; a part can do it for you.
    raise NotImplementedError("TODO: put your code in place of this line")
