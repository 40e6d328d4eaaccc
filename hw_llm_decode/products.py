"""The ops that multiply by a weight. A layer calls these by their role, and the weight's format chooses the op."""

from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.batch import Batch
from hw_llm_decode.weights import Format, Weight
from scratch_reference.fusions import NO_BIAS
from scratch_reference.moe import Routing

OP_NAMES = {
    Format.FULL: {"norm_linear": "norm_linear", "linear": "linear", "mlp": "mlp", "moe": "moe"},
    Format.FP8: {"norm_linear": "fp8_norm_linear", "linear": "fp8_project", "mlp": "fp8_mlp", "moe": "fp8_moe"},
    Format.INT4: {"mlp": "int4_mlp", "moe": "int4_moe"},
}


class Products:
    """With fp8 weights, a prompt's activations are cast to fp8 too.

    A decode step's activations are not cast, because a decode step is memory-bound.
    """

    def __init__(self, ops: Ops) -> None:
        self.ops = ops

    def norm_linear(self, x: Tensor, gain: Tensor, eps: float, weight: Weight, batch: Batch) -> Tensor:
        if weight.format is Format.FP8:
            return self.ops.fp8_norm_linear(x, gain, eps, weight.values, weight.scales, not batch.is_step)
        return self.ops.norm_linear(x, gain, eps, weight.values)

    def linear(self, x: Tensor, weight: Weight, residual: Tensor, batch: Batch, scale: float = 1.0) -> Tensor:
        if weight.format is Format.FP8:
            return self.ops.fp8_project(x, weight.values, weight.scales, not batch.is_step, residual, scale)
        return self.ops.linear(x, weight.values, NO_BIAS, residual, scale)

    def mlp(self, x: Tensor, gain: Tensor, eps: float, gate_up: Weight, down: Weight, batch: Batch) -> Tensor:
        if gate_up.format is Format.FP8:
            weights = gate_up.values, gate_up.scales, down.values, down.scales
            return self.ops.fp8_mlp(x, gain, eps, *weights, not batch.is_step)
        if gate_up.format is Format.INT4:
            return self.ops.int4_mlp(x, gain, eps, gate_up.values, gate_up.scales, down.values, down.scales)
        return self.ops.mlp(x, gain, eps, gate_up.values, down.values)

    def moe(
        self,
        x: Tensor,
        gain: Tensor,
        eps: float,
        router: tuple[Tensor, Tensor | None, Routing],
        gate_up: Weight,
        down: Weight,
        batch: Batch,
    ) -> Tensor:
        """`router` holds the router's matrix, its bias, and its rule for choosing experts."""
        if gate_up.format is Format.FP8:
            weights = gate_up.values, gate_up.scales, down.values, down.scales
            return self.ops.fp8_moe(x, gain, eps, *router, *weights, not batch.is_step)
        if gate_up.format is Format.INT4:
            return self.ops.int4_moe(x, gain, eps, *router, gate_up.values, gate_up.scales, down.values, down.scales)
        return self.ops.moe(x, gain, eps, *router, gate_up.values, down.values)
