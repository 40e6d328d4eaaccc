"""Attention in which all heads read the same cached rows: MLA, and grouped-query attention rewritten in its form."""

from typing import cast

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.attention import GroupedAttention, Place, causal_attention
from hw_llm_decode.cache import PagedCache
from hw_llm_decode.config import DecoderConfig, Latent
from hw_llm_decode.projection import Projection, is_prompt
from hw_llm_decode.variant import Variant
from hw_llm_decode.weights import Weights

LATENT_EPS = 1e-6  # DeepSeek's inner norms ignore the config's


class LatentAttention:
    """The cache holds one short latent for each token, from which every head's key and value can be made.

    A prompt has as many queries as keys, and is cheapest with the latents expanded. A decode step has one query,
    and absorbs the expansion into it instead: see `absorbed_mla`. So does a sparse prompt, whose queries share no keys.
    """

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        prompt = ("head_linear", "sparse_mla_prefill") if variant.sparse else ("linear", "attention")
        return "rms_norm", "rope", "cache_append", "absorbed_mla", *prompt

    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, ops: Ops) -> None:
        shape = cast(Latent, config.attention)
        self.config, self.shape, self.layer, self.ops = config, shape, layer, ops
        self.cache_width = shape.latent + shape.rotary
        self.gain = weights.tensor("input_layernorm.weight", config.width)
        own, q = weights.under("self_attn"), shape.heads * (shape.nope + shape.rotary)
        if shape.query_rank:
            self.query_gain = own.tensor("q_a_layernorm.weight", shape.query_rank)
            self.query_up = Projection(own, {"q_b_proj.weight": q}, shape.query_rank, ops)
        query = "q_a_proj.weight" if shape.query_rank else "q_proj.weight"
        rows: dict[str | None, int] = {query: shape.query_rank or q, "kv_a_proj_with_mqa.weight": self.cache_width}
        self.down = Projection(own, rows, config.width, ops)
        self.latent_gain = own.tensor("kv_a_layernorm.weight", shape.latent)
        # Never in fp8: absorbing reads this matrix down its columns, across the scales.
        self.up = own.tensor("kv_b_proj.weight", shape.heads * (shape.nope + shape.value_width), shape.latent)
        key_up, self.value_up = self.up.unflatten(0, (shape.heads, -1)).split([shape.nope, shape.value_width], dim=1)
        self.key_up = own.derived("key_up", lambda: key_up.transpose(1, 2).contiguous())  # [heads, latent, nope]
        self.output = Projection(own, {"o_proj.weight": config.width}, shape.heads * shape.value_width, ops)

    def __call__(self, x: Tensor, place: Place, cache: PagedCache) -> Tensor:
        down = self.down.after_norm(x, self.gain, self.config.eps)
        q, kv = down[..., : -self.cache_width], down[..., -self.cache_width :]
        if self.shape.query_rank:
            q = self.query_up.after_norm(q, self.query_gain, LATENT_EPS)
        attend = self.prompt if is_prompt(x) else self.step
        return self.output.added_to(x, attend(q.unflatten(2, (self.shape.heads, -1)), kv, place, cache).flatten(2))

    def step(self, q: Tensor, kv: Tensor, place: Place, cache: PagedCache) -> Tensor:
        return self.ops.absorbed_mla(
            q, kv, self.latent_gain, LATENT_EPS, place.cos, place.sin, self.key_up, self.value_up,
            cache.pages[self.layer], cache.block_table, place.positions, self.shape.scale,
        )  # fmt: skip

    def prompt(self, q: Tensor, kv: Tensor, place: Place, cache: PagedCache) -> Tensor:
        ops, shape, (positions, cos, sin, chosen_keys) = self.ops, self.shape, place
        latent = ops.rms_norm(kv[..., : shape.latent], self.latent_gain, LATENT_EPS)
        k_rope = ops.rope(kv[:, :, None, shape.latent :], cos, sin, True)  # one for all heads
        rows = torch.cat([latent, k_rope[:, :, 0]], dim=-1)
        ops.cache_append(cache.pages[self.layer], rows, positions, cache.block_table)
        q_nope, q_rope = q[..., : shape.nope], ops.rope(q[..., shape.nope :], cos, sin, True)

        if chosen_keys is not None:
            query = torch.cat([ops.head_linear(q_nope.flatten(0, 1), self.key_up), q_rope.flatten(0, 1)], dim=-1)
            mixed, _, _ = ops.sparse_mla_prefill(query, rows.flatten(0, 1), chosen_keys, shape.scale, shape.latent)
            return ops.head_linear(mixed, self.value_up).unflatten(0, q.shape[:2])

        expanded = ops.linear(latent, self.up).unflatten(2, (shape.heads, -1))
        k_nope, v = expanded.split([shape.nope, shape.value_width], dim=3)
        k = torch.cat([k_nope, k_rope.expand(-1, -1, shape.heads, -1)], dim=-1)
        return causal_attention(ops, torch.cat([q_nope, q_rope], dim=-1), k, v, shape.scale)


class RewrittenAttention(GroupedAttention):
    """Grouped-query attention in latent form, so that the MLA ops can be run on a small trained model.

    A token's row is [all its values | all its rotated keys]. A head's query is zero but for its own group's keys, so
    against the whole row it gives the usual score. It then averages every group's values, and keeps its own. The
    result is the same, and so is the cache's size: this saves no memory, and does more arithmetic.
    """

    @staticmethod
    def uses(variant: Variant) -> tuple[str, ...]:
        return "rope", "cache_append", "mla_decode", "sparse_mla_prefill" if variant.sparse else "attention"

    def attend(self, q: Tensor, k: Tensor, v: Tensor, place: Place, cache: PagedCache) -> Tensor:
        ops, scale, (positions, cos, sin, chosen_keys) = self.ops, self.shape.scale, place
        pages, latent = cache.pages[self.layer], self.cache_width // 2
        q, k = ops.rope(q, cos, sin), ops.rope(k, cos, sin)
        rows = torch.cat([v.flatten(2), k.flatten(2)], dim=-1)
        ops.cache_append(pages, rows, positions, cache.block_table)
        if is_prompt(q) and chosen_keys is None:
            return causal_attention(ops, q, k, v, scale)

        query = q.new_zeros(*q.shape[:3], self.cache_width)
        self.own_group(query[..., latent:]).copy_(q.unflatten(2, (self.shape.kv_heads, -1)))
        if chosen_keys is None:
            mixed, _ = ops.mla_decode(query, pages, cache.block_table, positions[:, 0] + 1, scale, latent)
        else:
            mixed, _, _ = ops.sparse_mla_prefill(query.flatten(0, 1), rows.flatten(0, 1), chosen_keys, scale, latent)
        return self.own_group(mixed.reshape(*q.shape[:3], latent)).flatten(2, 3)

    def own_group(self, x: Tensor) -> Tensor:
        """[batch, tokens, heads, groups × D] -> a view of each head's own D, [batch, tokens, groups, its heads, D]"""
        groups = self.shape.kv_heads
        return x.unflatten(3, (groups, -1)).unflatten(2, (groups, -1)).diagonal(dim1=2, dim2=4).movedim(-1, 2)
