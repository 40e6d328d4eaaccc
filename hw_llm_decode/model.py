"""The decoder: an embedding, a stack of attention and feed-forward layers, and a head."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor

from hw_kernels.errors import UsageError
from hw_kernels.plan import Plan
from hw_llm_decode.attention import GroupedAttention, Place
from hw_llm_decode.cache import AnyCache, Cache, PagedCache
from hw_llm_decode.config import DecoderConfig, Latent
from hw_llm_decode.feed_forward import Dense, Mixture
from hw_llm_decode.latent_attention import LatentAttention, RewrittenAttention
from hw_llm_decode.projection import Projection, is_prompt
from hw_llm_decode.rotary import Rotary
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights


class Block:
    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, plan: Plan, variant: Variant) -> None:
        shape, experts = config.attention, config.experts
        if experts and layer < experts.first_layer:
            experts = None
        grouped = RewrittenAttention if variant.latent else GroupedAttention
        attention = LatentAttention if isinstance(shape, Latent) else grouped
        uses = attention.uses(variant) + Projection.uses(weights) + (Mixture if experts else Dense).uses(weights)
        idle = () if experts and experts.routing.normalize else ("normalize_weights",)
        self.ops = plan.bind(f"decoder.{layer}", uses, idle)
        self.attention = attention(config, weights, layer, self.ops)
        self.feed_forward = Mixture(config, experts, weights, self.ops) if experts else Dense(config, weights, self.ops)

    def __call__(self, x: Tensor, place: Place, cache: Any) -> Tensor:
        return self.feed_forward(self.attention(x, place, cache))


class Decoder:
    def __init__(self, config: DecoderConfig, weights: Weights, plan: Plan, variant: Variant = AS_PUBLISHED) -> None:
        self.config, self.weights, self.context, self.variant = config, weights, config.context, variant
        self.latent = variant.latent or isinstance(config.attention, Latent)
        if not self.latent and variant != AS_PUBLISHED:
            option = "--sparse" if variant.sparse else "--cache-pages"
            raise UsageError(f"{option} is for latent attention; add --attention latent to rewrite this model's so")
        self.ops = plan.bind("decoder.head", ("embedding", "norm_linear", "argmax"))
        self.table = weights.tensor("model.embed_tokens.weight", config.vocabulary, config.width)
        self.blocks = [
            Block(config, weights.under(f"model.layers.{n}"), n, plan, variant) for n in range(config.layers)
        ]
        self.gain = weights.tensor("model.norm.weight", config.width)
        self.head = self.table if config.tied else weights.tensor("lm_head.weight", *self.table.shape)
        shape = config.attention
        self.rotary = Rotary(
            config.rope, shape.rotary if isinstance(shape, Latent) else shape.head_width, weights.device
        )
        self.scopes = [*(block.ops for block in self.blocks), self.ops]

    @property
    def notes(self) -> Iterator[str]:
        """How it departs from the model as it was published."""
        if self.weights.fp8:
            yield "The layers' weights are in fp8, and so are a prompt's activations."
        if self.latent and not isinstance(self.config.attention, Latent):
            yield "Grouped-query attention is rewritten in latent form: the result is the same, and no memory is saved."
        if window := self.variant.sparse:
            yield f"Sparse prompts: a token sees the first {window.first} keys, and the last {window.recent}."

    def new_cache(self, batch: int) -> AnyCache:
        sizes = len(self.blocks), batch, self.blocks[0].attention.cache_width
        return (
            PagedCache(self.weights, *sizes, self.variant.cache_pages) if self.latent else Cache(self.weights, *sizes)
        )

    def embed(self, ids: Tensor) -> Tensor:
        """ids [batch, tokens] -> [batch, tokens, width]"""
        return self.ops.embedding(ids, self.table, self.config.embedding_scale)

    def __call__(self, x: Tensor, positions: Tensor, cache: AnyCache) -> Tensor:
        """x [batch, tokens, width], positions [batch, tokens] -> [batch, tokens, width]"""
        window = self.variant.sparse if is_prompt(x) else None
        chosen_keys = window.indices(len(x), x.shape[1], x.device) if window else None
        place = Place(positions, *self.rotary(positions), chosen_keys)
        for block in self.blocks:
            x = block(x, place, cache)
        return x

    def logits(self, x: Tensor) -> Tensor:
        """x [..., width] -> fp32 [..., vocabulary]. In 16 bits, the best two logits would often tie."""
        return self.ops.norm_linear(x, self.gain, self.config.eps, self.head, self.config.logit_scale, torch.float32)
