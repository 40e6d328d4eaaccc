"""The audio encoder: two convolutions, then layers in which every frame attends to every other.

Whisper adds a table of positions after the convolutions. GLM-ASR rotates its queries and keys instead.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hw_asr.layers import Activation, FeedForward, read_linear, read_norm, read_projections
from hw_asr.mel import LogMel
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.rotary import Rotary
from hw_llm_decode.weights import Weights


class Names(NamedTuple):
    """A checkpoint's names for the parts that Whisper and GLM-ASR name differently."""

    attention_norm: str
    output: str
    mlp_norm: str
    mlp_prefix: str
    final_norm: str


@dataclass(frozen=True)
class EncoderConfig:
    mels: int
    frames: int  # counted after the convolutions, which halve the number of frames
    width: int
    hidden: int
    heads: int
    layers: int
    activation: Activation
    names: Names
    rope: dict[str, Any] | None


class EncoderBlock:
    def __init__(self, config: EncoderConfig, weights: Weights, layer: int, plan: Plan) -> None:
        activation, rope = config.activation, ["rope"] if config.rope else []
        uses = ("layer_norm_linear", "attention", "linear", *FeedForward.uses(activation), *rope)
        self.ops, self.heads = plan.bind(f"encoder.{layer}", uses), config.heads
        names, width = config.names, config.width
        self.norm = read_norm(weights, names.attention_norm, width)
        self.qkv = read_projections(weights.under("self_attn"), "qkv", width)
        self.output = read_linear(weights, f"self_attn.{names.output}", width, width)
        self.feed_forward = FeedForward(
            weights, names.mlp_norm, names.mlp_prefix, width, config.hidden, activation, self.ops
        )

    def __call__(self, x: Tensor, angles: tuple[Tensor, Tensor] | None, most_queries: int) -> Tensor:
        qkv = self.ops.layer_norm_linear(x, *self.norm, *self.qkv).unflatten(2, (3 * self.heads, -1))
        qk, v = qkv.split([2 * self.heads, self.heads], dim=2)
        q, k = (self.ops.rope(qk, *angles) if angles else qk).chunk(2, dim=2)
        parts = [self.ops.attention(part, k, v, q.shape[-1] ** -0.5) for part in q.split(most_queries, 1)]
        mixed = parts[0] if len(parts) == 1 else torch.cat(parts, dim=1)  # `torch.cat` would copy even a single part
        return self.feed_forward(self.ops.linear(mixed.flatten(2), *self.output, x))


class Encoder:
    uses = ("conv1d", "gelu", "layer_norm")

    def __init__(self, config: EncoderConfig, weights: Weights, plan: Plan, stem: Ops) -> None:
        self.ops, self.dtype = stem, weights.dtype
        self.log_mel = LogMel(config.mels, weights.device)
        self.conv1 = read_convolution(weights.under("conv1"), config.width, config.mels)
        self.conv2 = read_convolution(weights.under("conv2"), config.width, config.width)
        self.blocks = [EncoderBlock(config, weights.under(f"layers.{n}"), n, plan) for n in range(config.layers)]
        self.norm = read_norm(weights, config.names.final_norm, config.width)
        self.scopes = [stem, *(block.ops for block in self.blocks)]
        self.rotary = None
        if config.rope:
            rotated = int(config.width // config.heads * config.rope["partial_rotary_factor"])
            self.rotary = Rotary(config.rope, rotated, weights.device)
        else:
            self.positions = weights.tensor("embed_positions.weight", config.frames, config.width)

    def __call__(self, audio: Tensor, most_queries: int | None = None) -> Tensor:
        """audio [batch, samples], padded with silence to a whole window -> [batch, frames, width]

        By default, one call of `attention` takes all the queries.
        """
        x = self.log_mel(audio).to(self.dtype)
        x = self.ops.gelu(self.ops.conv1d(x, *self.conv1, 1))
        x = self.ops.gelu(self.ops.conv1d(x, *self.conv2, 2))
        angles = None
        if self.rotary:
            angles = self.rotary(torch.arange(x.shape[1], device=x.device).expand(len(x), -1))
        else:
            x = x + self.positions
        for block in self.blocks:
            x = block(x, angles, most_queries or x.shape[1])
        return self.ops.layer_norm(x, *self.norm)


def read_convolution(weights: Weights, outputs: int, inputs: int) -> tuple[Tensor, Tensor]:
    """Reorder the stored [outputs, inputs, taps] to [outputs, taps, inputs], so that each tap is a matrix."""
    weight = weights.assembled("weight", (outputs, 3, inputs), lambda out: [("weight", out.transpose(1, 2))])
    return weight, weights.tensor("bias", outputs)
