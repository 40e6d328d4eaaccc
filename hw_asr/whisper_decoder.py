"""Whisper's decoder. Each token attends to the tokens before it, and then to the audio."""

from collections.abc import Mapping
from copy import copy
from typing import Any, Self

import torch
from torch import Tensor

from hw_asr.layers import FeedForward, activation_of, read_linear, read_norm, read_projections
from hw_kernels.errors import UsageError
from hw_kernels.plan import Plan
from hw_llm_decode.batch import Batch
from hw_llm_decode.weights import Weights
from scratch_reference.fusions import NO_BIAS


class WhisperCache:
    """For each layer and seat, the keys and values of the text, and the fixed keys and values of the audio.

    The audio takes three times as much room as the longest text, so paging would save little memory. Each seat has one
    page, which is as long as the context.
    """

    def __init__(self, config: dict[str, Any], weights: Weights, seats: int) -> None:
        layers, heads = config["decoder_layers"], config["decoder_attention_heads"]
        frames = config["max_source_positions"]
        self.capacity, head = config["max_target_positions"], (heads, config["d_model"] // heads)
        self.text = torch.empty(layers, seats, self.capacity, 2, *head, dtype=weights.dtype, device=weights.device)
        self.audio = self.text.new_empty(layers, seats, frames, 2, *head)
        self.frames = torch.full((seats,), frames, dtype=torch.int32, device=weights.device)
        self.owned = [[seat] for seat in range(seats)]
        self.block_table = torch.tensor(self.owned, dtype=torch.int32, device=weights.device)

    @property
    def nbytes(self) -> int:
        return self.text.nbytes + self.audio.nbytes + self.frames.nbytes

    def fit(self, lengths: Mapping[int, int], least: int = 0) -> bool:
        """Every length already fits, so the cache's tensors never move."""
        return False

    def send_table(self) -> None:
        """The table never changes, so there is nothing to send."""


class WhisperBlock:
    uses = ("layer_norm_linear", "cached_attention", "decode_attention", "linear")

    def __init__(self, config: dict[str, Any], weights: Weights, layer: int, plan: Plan) -> None:
        activation = activation_of(config, "activation_function")
        self.ops, self.layer = plan.bind(f"decoder.{layer}", (*self.uses, *FeedForward.uses(activation))), layer
        width, hidden, self.heads = config["d_model"], config["decoder_ffn_dim"], config["decoder_attention_heads"]
        self.scale = (width // self.heads) ** -0.5
        self.self_norm = read_norm(weights, "self_attn_layer_norm", width)
        self.self_qkv = read_projections(weights.under("self_attn"), "qkv", width)
        self.self_output = read_linear(weights, "self_attn.out_proj", width, width)
        self.cross_norm = read_norm(weights, "encoder_attn_layer_norm", width)
        self.cross_q = read_projections(weights.under("encoder_attn"), "q", width)
        self.cross_kv = read_projections(weights.under("encoder_attn"), "kv", width)
        self.cross_output = read_linear(weights, "encoder_attn.out_proj", width, width)
        self.feed_forward = FeedForward(weights, "final_layer_norm", "", width, hidden, activation, self.ops)

    def listen(self, encoded: Tensor, cache: WhisperCache) -> None:
        cache.audio[self.layer].flatten(2).copy_(self.ops.linear(encoded, *self.cross_kv))

    def __call__(self, x: Tensor, positions: Tensor, cache: WhisperCache) -> Tensor:
        ops = self.ops
        q, k, v = ops.layer_norm_linear(x, *self.self_norm, *self.self_qkv).unflatten(2, (3, self.heads, -1)).unbind(2)
        mixed = ops.cached_attention(q, k, v, *cache.text[self.layer].unbind(2), positions, self.scale)
        x = ops.linear(mixed.flatten(2), *self.self_output, x)

        q = ops.layer_norm_linear(x, *self.cross_norm, *self.cross_q)[:, 0].unflatten(1, (self.heads, -1))
        mixed = ops.decode_attention(q, *cache.audio[self.layer].unbind(2), cache.frames, self.scale)
        x = ops.linear(mixed.flatten(1)[:, None], *self.cross_output, x)
        return self.feed_forward(x)


class WhisperDecoder:
    """This decoder reads one token at a time.

    The prompt has only four tokens, and the first step detects the language.
    """

    def __init__(self, config: dict[str, Any], weights: Weights, plan: Plan) -> None:
        self.config, self.weights, self.context = config, weights, config["max_target_positions"]
        self.ops = plan.bind("decoder.head", ("embedding", "layer_norm_linear", "argmax"))
        shape, tied = (config["vocab_size"], config["d_model"]), config.get("tie_word_embeddings", True)
        self.table, self.head = weights.table_and_head(
            "model.decoder.embed_tokens.weight", "proj_out.weight", shape, tied
        )
        weights = weights.under("model.decoder")
        self.positions = weights.tensor("embed_positions.weight", self.context, config["d_model"])
        self.blocks = [
            WhisperBlock(config, weights.under(f"layers.{n}"), n, plan) for n in range(config["decoder_layers"])
        ]
        self.norm = read_norm(weights, "layer_norm", config["d_model"])
        self.scopes = [*(block.ops for block in self.blocks), self.ops]

    def with_head_by_columns(self) -> Self:
        """A CPU multiplies one row by the head almost twice as fast in this layout. No kernel accepts the layout."""
        twin = copy(self)
        twin.head = self.weights.derived("head by columns", lambda: self.head.T.contiguous()).T
        return twin

    def new_cache(self, seats: int) -> WhisperCache:
        return WhisperCache(self.config, self.weights, seats)

    def listen(self, encoded: Tensor, cache: WhisperCache) -> None:
        """Fill the cache from the encoder's output [batch, frames, width]."""
        for block in self.blocks:
            block.listen(encoded, cache)

    def embed(self, ids: Tensor) -> Tensor:
        return self.ops.embedding(ids, self.table)

    def __call__(self, batch: Batch, cache: WhisperCache) -> Tensor:
        """-> [seats, width]"""
        if not batch.is_step:
            raise UsageError("Whisper's decoder reads one token at a time: use `step`")
        positions = batch.positions[:, None]
        x = batch.tokens[:, None] + self.ops.embedding(positions, self.positions)
        for block in self.blocks:
            x = block(x, positions, cache)
        return x[:, 0]

    def logits(self, x: Tensor) -> Tensor:
        return self.ops.layer_norm_linear(x, *self.norm, self.head, NO_BIAS, torch.float32)
