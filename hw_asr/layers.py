"""The parts that Whisper's encoder, its decoder and GLM-ASR's encoder have in common."""

from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.weights import Weights

EPS = 1e-5


def read_norm(weights: Weights, name: str, width: int) -> tuple[Tensor, Tensor, float]:
    """A LayerNorm's gain, shift and eps."""
    return weights.tensor(f"{name}.weight", width), weights.tensor(f"{name}.bias", width), EPS


def read_linear(weights: Weights, name: str, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """A weight and its bias."""
    return weights.tensor(f"{name}.weight", outputs, inputs), weights.tensor(f"{name}.bias", outputs)


def read_projections(weights: Weights, which: str, width: int) -> tuple[Tensor, Tensor]:
    """Pack some of the "qkv" projections, and their biases. Keys have no bias, because softmax would cancel it."""
    weight = weights.packed({f"{name}_proj.weight": width for name in which}, width)
    return weight, weights.packed({None if name == "k" else f"{name}_proj.bias": width for name in which})


class FeedForward:
    uses = ("gelu_mlp",)

    def __init__(self, weights: Weights, norm: str, prefix: str, width: int, hidden: int, ops: Ops) -> None:
        self.ops, self.norm = ops, read_norm(weights, norm, width)
        self.up = read_linear(weights, f"{prefix}fc1", hidden, width)
        self.down = read_linear(weights, f"{prefix}fc2", width, hidden)

    def __call__(self, x: Tensor) -> Tensor:
        return self.ops.gelu_mlp(x, *self.norm, *self.up, *self.down)
