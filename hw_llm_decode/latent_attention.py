"""Attention in which all heads read the same cached rows: MLA, and grouped-query attention rewritten in its form."""

from typing import cast

import torch
from torch import Tensor
from torch.nn.functional import pad

from hw_kernels.plan import Ops
from hw_llm_decode.attention import GroupedAttention, Shared, causal_attention, within_prompts
from hw_llm_decode.config import DecoderConfig, Latent
from hw_llm_decode.products import Products
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights

LATENT_EPS = 1e-6  # DeepSeek's inner norms ignore the eps in the config


class LatentAttention:
    """The cache holds one short latent for each token, from which every head's key and value can be made.

    A prompt has as many queries as keys, so it is cheapest to expand the latents into keys and values. A decode step
    has only one query, so it absorbs the expansion into that query instead: see `absorbed_mla`. A sparse prompt also
    uses absorption, because its queries share no keys.
    """

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        prompt = (
            ("head_linear", "sparse_mla_prefill") if variant.sparse else ("linear", "attention", "packed_attention")
        )
        return "rms_norm", "rope", "cache_append", "absorbed_mla", *prompt

    def __init__(self, config: DecoderConfig, weights: Weights, ops: Ops) -> None:
        shape, names = cast(Latent, config.attention), config.names
        self.config, self.shape, self.ops, self.products = config, shape, ops, Products(ops)
        self.cache_width, q = shape.latent + shape.rotary, shape.heads * (shape.nope + shape.rotary)
        self.gain = weights.tensor(names.attention_norm, config.width)
        if shape.query_rank:
            self.query_gain = weights.tensor(names.query_norm, shape.query_rank)
            self.query_up = weights.weight(names.query_up, (q, shape.query_rank))
        query = names.query_down if shape.query_rank else names.query
        self.down = weights.packed_weight({query: shape.query_rank or q, names.kv_down: self.cache_width}, config.width)
        self.latent_gain = weights.tensor(names.latent_norm, shape.latent)
        # This matrix is never kept in fp8, because absorption reads it down its columns, across the blocks of scales.
        self.up = weights.tensor(names.kv_up, shape.heads * (shape.nope + shape.value_width), shape.latent)
        key_up, self.value_up = self.up.unflatten(0, (shape.heads, -1)).split([shape.nope, shape.value_width], dim=1)
        self.key_up = weights.derived("key_up", lambda: key_up.transpose(1, 2).contiguous())  # [heads, latent, nope]
        self.expansion = weights.derived("expansion", lambda: expansion(self.up, shape))
        self.output = weights.weight(names.output, (config.width, shape.heads * shape.value_width))

    def __call__(self, x: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        products, batch = self.products, shared.batch
        down = products.norm_linear(x, self.gain, self.config.eps, self.down, batch)
        q, kv = down[:, : -self.cache_width], down[:, -self.cache_width :]
        if self.shape.query_rank:
            q = products.norm_linear(q, self.query_gain, LATENT_EPS, self.query_up, batch)
        attend = self.step if batch.is_step else self.chunks
        mixed = attend(q.unflatten(1, (self.shape.heads, -1)), kv, shared, pages)
        return products.linear(mixed.flatten(1), self.output, x, batch)

    def step(self, q: Tensor, kv: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        batch, cos, sin = shared.batch, shared.cos[:, None], shared.sin[:, None]
        return self.ops.absorbed_mla(
            q[:, None], kv[:, None], self.latent_gain, LATENT_EPS, cos, sin, self.key_up, self.value_up,
            pages, batch.block_table, batch.positions[:, None], self.shape.scale,
        )[:, 0]  # fmt: skip

    def chunks(self, q: Tensor, kv: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        ops, shape, batch = self.ops, self.shape, shared.batch
        latent = ops.rms_norm(kv[:, : shape.latent], self.latent_gain, LATENT_EPS)
        k_rope = shared.rotated(ops, kv[:, None, shape.latent :], interleaved=True)  # all heads share this key
        rows = torch.cat([latent, k_rope[:, 0]], dim=-1)
        shared.store(ops, pages, rows)

        if shared.chosen_rows is not None:
            q_rope = shared.rotated(ops, q[..., shape.nope :], interleaved=True)
            query = torch.cat([ops.head_linear(q[..., : shape.nope], self.key_up), q_rope], dim=-1)
            every_row = pages.flatten(0, 1)
            mixed, _, _ = ops.sparse_mla_prefill(query, every_row, shared.chosen_rows, shape.scale, shape.latent)
            return ops.head_linear(mixed, self.value_up)

        q_rope = q[..., shape.nope :]
        q_rope.copy_(shared.rotated(ops, q_rope, interleaved=True))  # in place, which moves a third of the bytes
        if packing := batch.packing:  # the expanded pages are a small cache of their own, with its own table
            keys, values = self.expanded(pages[packing.pages])
            return ops.packed_attention(q, keys, values, packing.table, packing.starts, packing.lengths, shape.scale)
        by_prompt = -1, batch.longest
        return within_prompts(ops, q.unflatten(0, by_prompt), *self.expanded(rows.unflatten(0, by_prompt)), shape.scale)

    def expanded(self, rows: Tensor) -> tuple[Tensor, Tensor]:
        """The cache's rows [prompts or pages, tokens, latent + rotary] -> keys and values [..., tokens, heads, D]"""
        shape = self.shape
        by_head = self.ops.linear(rows, self.expansion).unflatten(2, (shape.heads, -1))
        return by_head[..., : -shape.value_width], by_head[..., -shape.value_width :]


def expansion(up: Tensor, shape: Latent) -> Tensor:
    """The matrix that turns a row of the cache, [latent | rotary key], into every head's [key | value].

    A head's key ends with the rotary key. An identity block copies it there, which is quicker than a concatenation.
    """
    key_up, value_up = (
        pad(up, (0, shape.rotary)).unflatten(0, (shape.heads, -1)).split([shape.nope, shape.value_width], 1)
    )
    identity = pad(torch.eye(shape.rotary, dtype=up.dtype, device=up.device), (shape.latent, 0))
    return torch.cat([key_up, identity.expand(shape.heads, -1, -1), value_up], dim=1).flatten(0, 1)


class RewrittenAttention(GroupedAttention):
    """Grouped-query attention in latent form, so that the MLA ops can be run on a small trained model.

    A token's row is [all its values | all its rotated keys]. A head's query is zero everywhere except at its own
    group's keys, so its dot product with the whole row is the usual score. The head then averages every group's values,
    and keeps only its own group's result. The output and the cache's size are the same as before, so this form saves no
    memory, and does more arithmetic.
    """

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        prompt = ("sparse_mla_prefill",) if variant.sparse else ("attention", "packed_attention")
        return "rope", "cache_append", "mla_decode", *prompt

    def attend(self, qk: Tensor, v: Tensor, shared: Shared, pages: Tensor) -> Tensor:
        ops, scale, batch, latent = self.ops, self.shape.scale, shared.batch, self.cache_width // 2
        q, k = self.apart(shared.rotated(ops, qk))
        shared.store(ops, pages, torch.cat([v.flatten(1), k.flatten(1)], dim=-1))
        if not batch.is_step and shared.chosen_rows is None:
            values, keys = pages.unflatten(2, (2, self.shape.kv_heads, -1)).unbind(2)
            return causal_attention(ops, batch, (q, k, v), (keys, values), scale)

        query = q.new_zeros(*q.shape[:2], self.cache_width)
        self.own_group(query[..., latent:]).copy_(q.unflatten(1, (self.shape.kv_heads, -1)))
        if batch.is_step:
            mixed, _ = ops.mla_decode(query[:, None], pages, batch.block_table, batch.positions + 1, scale, latent)
        else:
            mixed, _, _ = ops.sparse_mla_prefill(query, pages.flatten(0, 1), shared.chosen_rows, scale, latent)
        return self.own_group(mixed.reshape(*q.shape[:2], latent)).flatten(1, 2)

    def own_group(self, x: Tensor) -> Tensor:
        """[tokens, heads, groups × D] -> a view of each head's own D, [tokens, groups, its heads, D]"""
        groups = self.shape.kv_heads
        return x.unflatten(2, (groups, -1)).unflatten(1, (groups, -1)).diagonal(dim1=1, dim2=3).movedim(-1, 1)
