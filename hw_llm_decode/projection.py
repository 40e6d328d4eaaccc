"""A decoder's weight matrix, and the ops that multiply by it: the plain ones, or those for fp8."""

from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.weights import Weights


def is_prompt(x: Tensor) -> bool:
    """x [batch, tokens, width]. Several tokens are a prompt, and one is a decode step."""
    return x.shape[1] > 1


class Projection:
    def __init__(self, weights: Weights, rows: dict[str | None, int], columns: int, ops: Ops) -> None:
        self.ops, self.fp8, self.weight = ops, weights.fp8, weights.packed_matrix(rows, columns)

    @staticmethod
    def uses(weights: Weights) -> tuple[str, ...]:
        return ("fp8_norm_linear", "fp8_project") if weights.fp8 else ("norm_linear", "linear")

    def after_norm(self, x: Tensor, gain: Tensor, eps: float) -> Tensor:
        if self.fp8:
            return self.ops.fp8_norm_linear(x, gain, eps, *self.weight, is_prompt(x))
        return self.ops.norm_linear(x, gain, eps, *self.weight)

    def added_to(self, residual: Tensor, x: Tensor, scale: float = 1.0) -> Tensor:
        if self.fp8:
            return self.ops.fp8_project(x, *self.weight, is_prompt(x), residual, scale)
        return self.ops.linear(x, *self.weight, None, residual, scale)
