"""The parts that Whisper's encoder, its decoder and GLM-ASR's encoder have in common."""

from collections.abc import Callable
from functools import partial

import torch.nn.functional as F
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.settings import Settings, require
from hw_llm_decode.weights import Weights

EPS = 1e-5

# Every published model uses GELU, which is an op. The other activations are not exercises, and run in plain PyTorch.
Activation = Callable[[Tensor], Tensor] | None
ACTIVATIONS: dict[str, Activation] = {
    "gelu": None,
    "relu": F.relu,
    **dict.fromkeys(("silu", "swish"), F.silu),
    **dict.fromkeys(("gelu_new", "gelu_pytorch_tanh"), partial(F.gelu, approximate="tanh")),
}


def activation_of(config: Settings, key: str) -> Activation:
    require(config, {key: tuple(ACTIVATIONS)})
    return ACTIVATIONS[config.get(key, "gelu")]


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
    @staticmethod
    def uses(activation: Activation) -> tuple[str, ...]:
        return ("layer_norm_linear", "linear") if activation else ("gelu_mlp",)

    def __init__(
        self, weights: Weights, norm: str, prefix: str, width: int, hidden: int, activation: Activation, ops: Ops
    ) -> None:
        self.ops, self.activation, self.norm = ops, activation, read_norm(weights, norm, width)
        self.up = read_linear(weights, f"{prefix}fc1", hidden, width)
        self.down = read_linear(weights, f"{prefix}fc2", width, hidden)

    def __call__(self, x: Tensor) -> Tensor:
        if self.activation:
            return self.ops.linear(self.activation(self.ops.layer_norm_linear(x, *self.norm, *self.up)), *self.down, x)
        return self.ops.gelu_mlp(x, *self.norm, *self.up, *self.down)
