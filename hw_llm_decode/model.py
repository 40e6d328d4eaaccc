"""The decoder: an embedding, a stack of attention and feed-forward layers, and a head."""

from collections.abc import Iterator, Sequence

import torch
from torch import Tensor

from hw_kernels.autograd import TrainingPlan
from hw_kernels.errors import UsageError
from hw_kernels.plan import Plan
from hw_llm_decode.attention import GroupedAttention, Shared, UncachedAttention
from hw_llm_decode.batch import Batch, joined
from hw_llm_decode.cache import PagedCache
from hw_llm_decode.config import DecoderConfig, Latent
from hw_llm_decode.feed_forward import Dense, Mixture
from hw_llm_decode.latent_attention import LatentAttention, RewrittenAttention
from hw_llm_decode.products import OP_NAMES
from hw_llm_decode.rotary import Rotary
from hw_llm_decode.variant import AS_PUBLISHED, Variant, Window
from hw_llm_decode.weights import Weights
from scratch_reference.fusions import NO_RESIDUAL

TRAINING_HEAD = "rms_norm", "linear_cross_entropy", "adamw"  # the head's `adamw` updates the weights of all layers


class Block:
    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, plan: Plan, variant: Variant) -> None:
        shape, experts = config.attention, config.experts
        if experts and layer < experts.first_layer:
            experts = None
        plain = UncachedAttention if isinstance(plan, TrainingPlan) else GroupedAttention
        grouped = RewrittenAttention if variant.latent else plain
        attention = LatentAttention if isinstance(shape, Latent) else grouped
        products = [OP_NAMES[weights.for_attention.format][role] for role in ("norm_linear", "linear")]
        products.append(OP_NAMES[weights.format]["moe" if experts else "mlp"])
        idle = () if experts and experts.routing.normalize else ("normalize_weights",)
        self.ops = plan.bind(f"decoder.{layer}", (*attention.uses(variant), *products), idle)
        self.attention = attention(config, weights.for_attention, self.ops)
        self.feed_forward = Mixture(config, experts, weights, self.ops) if experts else Dense(config, weights, self.ops)

    def __call__(self, x: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        return self.feed_forward(self.attention(x, shared, pages), shared.batch)


class Decoder:
    def __init__(
        self, config: DecoderConfig, weights: Weights, plan: Plan, variant: Variant = AS_PUBLISHED, samples: bool = True
    ) -> None:
        self.config, self.weights, self.context, self.variant = config, weights, config.context, variant
        self.latent = variant.latent or isinstance(config.attention, Latent)
        if variant.sparse and not self.latent:
            raise UsageError(
                "--sparse is for latent attention; add --attention latent to run this model in latent form"
            )
        names = config.names
        choosers = ("argmax", "sample_top_p") if samples else ("argmax",)
        size, self.head_scales = (config.vocabulary, config.width), None
        if weights.int4 and not config.tied:  # a tied head is the table of embeddings, which must be kept anyway
            self.table, head_ops = weights.tensor(names.embedding, *size), ["rms_norm", "int4_linear"]
            self.head, self.head_scales, _ = weights.weight(names.head, size)
        else:
            self.table, self.head = weights.table_and_head(names.embedding, names.head, size, config.tied)
            head_ops = ["norm_linear"]
        uses = TRAINING_HEAD if isinstance(plan, TrainingPlan) else (*head_ops, *choosers)
        self.ops = plan.bind("decoder.head", ("embedding", *uses))
        self.blocks = [
            Block(config, weights.under(names.layer.format(n)), n, plan, variant) for n in range(config.layers)
        ]
        self.gain = weights.tensor(names.final_norm, config.width)
        shape = config.attention
        self.rotary = Rotary(
            config.rope, shape.rotary if isinstance(shape, Latent) else shape.head_width, weights.device
        )
        self.scopes = [*(block.ops for block in self.blocks), self.ops]

    @property
    def notes(self) -> Iterator[str]:
        """How this decoder differs from the published model."""
        if self.weights.int4:
            attention = "in fp8" if self.weights.fp8 else "not rounded, because this GPU has no fp8"
            yield f"The feed-forward weights have four bits. The weights of attention are {attention}."
        elif self.weights.fp8:
            yield "The layers' weights are in fp8, and so are a prompt's activations."
        if self.latent and not isinstance(self.config.attention, Latent):
            yield "Grouped-query attention is rewritten in latent form: the result is the same, and no memory is saved."
        if window := self.variant.sparse:
            yield f"Sparse prompts: a token sees the first {window.first} keys, and the last {window.recent}."

    def new_cache(self, seats: int) -> PagedCache:
        width = self.blocks[0].attention.cache_width
        return PagedCache(self.weights, len(self.blocks), seats, width, self.variant.cache_pages)

    def embed(self, ids: Tensor) -> Tensor:
        """ids [tokens] -> [tokens, width]"""
        return self.ops.embedding(ids, self.table, self.config.embedding_scale)

    def __call__(self, batch: Batch, cache: PagedCache) -> Tensor:
        """-> [tokens, width]"""
        x, shared = batch.tokens, self.shared_by(batch)
        for block, pages in zip(self.blocks, cache.pages, strict=True):
            x = block(x, shared, pages)
        return x

    def together(self, batches: Sequence[Batch], cache: PagedCache, wanted: Tensor) -> Tensor:
        """Read several batches in one pass -> the rows `wanted` of their joined tokens, [wanted, width].

        Each batch has its own kind of attention. The feed-forward layers hold most of the weights, so the batches share
        them. The last feed-forward layer adds nothing to the cache, so it gets only the wanted rows.
        """
        x, shared = joined([batch.tokens for batch in batches]), [self.shared_by(batch) for batch in batches]
        for block, pages in zip(self.blocks, cache.pages, strict=True):
            parts = x.split([len(batch.tokens) for batch in batches])
            x = joined([block.attention(part, each, pages) for part, each in zip(parts, shared, strict=True)])
            x = x[wanted] if block is self.blocks[-1] else x
            x = block.feed_forward(x, batches[0]) if len(x) else x
        return x

    def shared_by(self, batch: Batch) -> Shared:
        window = None if batch.is_step else self.variant.sparse
        return Shared(batch, *self.rotary(batch.positions), chosen_rows(batch, window) if window else None)

    def logits(self, x: Tensor) -> Tensor:
        """x [..., width] -> fp32 [..., vocabulary]. In 16 bits, the best two logits would often tie."""
        ops, eps, scale = self.ops, self.config.eps, self.config.logit_scale
        if self.head_scales is None:
            return ops.norm_linear(x, self.gain, eps, self.head, scale, torch.float32)
        normed = ops.rms_norm(x, self.gain, eps).flatten(0, -2)
        logits = ops.int4_linear(normed, self.head, self.head_scales, NO_RESIDUAL, scale, torch.float32)
        return logits.unflatten(0, x.shape[:-1])

    def loss(self, ids: Tensor, targets: Tensor) -> Tensor:
        """The mean cross-entropy, under a `TrainingPlan`. ids and the tokens that follow them [sequences, length]."""
        no_pages = ids.new_empty(len(ids), 0)
        batch = Batch.whole_prompts(self.embed(ids.flatten()), no_pages)
        x, shared = batch.tokens, Shared(batch, *self.rotary(batch.positions), None)
        for block in self.blocks:
            x = block(x, shared, no_pages)
        normed = self.ops.rms_norm(x, self.gain, self.config.eps)
        return self.ops.linear_cross_entropy(normed, self.head, targets.flatten(), self.config.logit_scale)


def chosen_rows(batch: Batch, window: Window) -> Tensor:
    """The cache's rows that each token attends to, int32 [tokens, keys]. An unused place holds −1."""
    keys = window.keys_of(batch.positions, batch.longest)
    return batch.rows_at(keys.clamp(min=0)).where(keys >= 0, -1).int()
