"""The decoder: an embedding, a stack of attention and feed-forward layers, and a head."""

import torch
from torch import Tensor

from hw_kernels.plan import Plan
from hw_llm_decode.attention import GroupedAttention, LatentAttention, Place
from hw_llm_decode.cache import Cache
from hw_llm_decode.config import DecoderConfig, Latent
from hw_llm_decode.feed_forward import Dense, Mixture
from hw_llm_decode.rotary import Rotary
from hw_llm_decode.weights import Weights


class Block:
    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, plan: Plan) -> None:
        shape, experts = config.attention, config.experts
        if experts and layer < experts.first_layer:
            experts = None
        attention = LatentAttention if isinstance(shape, Latent) else GroupedAttention
        self.ops = plan.bind(f"decoder.{layer}", attention.uses + (Mixture if experts else Dense).uses)
        self.attention = attention(config, weights, layer, self.ops)
        self.feed_forward = Mixture(config, experts, weights, self.ops) if experts else Dense(config, weights, self.ops)

    def __call__(self, x: Tensor, place: Place, cache: Cache) -> Tensor:
        return self.feed_forward(self.attention(x, place, cache))


class Decoder:
    def __init__(self, config: DecoderConfig, weights: Weights, plan: Plan) -> None:
        self.config, self.weights, self.context = config, weights, config.context
        self.ops = plan.bind("decoder.head", ("embedding", "norm_linear", "argmax"))
        self.table = weights.tensor("model.embed_tokens.weight", config.vocabulary, config.width)
        self.blocks = [Block(config, weights.under(f"model.layers.{n}"), n, plan) for n in range(config.layers)]
        self.gain = weights.tensor("model.norm.weight", config.width)
        self.head = self.table if config.tied else weights.tensor("lm_head.weight", *self.table.shape)
        shape = config.attention
        self.rotary = Rotary(
            config.rope, shape.rotary if isinstance(shape, Latent) else shape.head_width, weights.device
        )
        self.scopes = [*(block.ops for block in self.blocks), self.ops]

    def new_cache(self, batch: int) -> Cache:
        return Cache(self.weights, len(self.blocks), batch, self.blocks[0].attention.cache_width)

    def embed(self, ids: Tensor) -> Tensor:
        """ids [batch, tokens] -> [batch, tokens, width]"""
        return self.ops.embedding(ids, self.table, self.config.embedding_scale)

    def __call__(self, x: Tensor, positions: Tensor, cache: Cache) -> Tensor:
        """x [batch, tokens, width], positions [batch, tokens] -> [batch, tokens, width]"""
        place = Place(positions, *self.rotary(positions))
        for block in self.blocks:
            x = block(x, place, cache)
        return x

    def logits(self, x: Tensor) -> Tensor:
        """x [..., width] -> fp32 [..., vocabulary]. In 16 bits, the best two logits would often tie."""
        return self.ops.norm_linear(x, self.gain, self.config.eps, self.head, self.config.logit_scale, torch.float32)
