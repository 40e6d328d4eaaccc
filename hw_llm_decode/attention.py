"""The decoder's two kinds of attention. Each takes x [batch, tokens, width] and returns x plus what it adds.

Several tokens are a prompt, and attend among themselves. One token is a decode step, and attends to the cache.
"""

from typing import NamedTuple, cast

import torch
from torch import Tensor

from hw_kernels.plan import Ops
from hw_llm_decode.cache import Cache
from hw_llm_decode.config import DecoderConfig, Grouped, Latent
from hw_llm_decode.weights import Weights

LATENT_EPS = 1e-6  # DeepSeek's inner norms ignore the config's
QUERY_CHUNK = 2048


class Place(NamedTuple):
    """Where the tokens stand: positions [batch, tokens], and RoPE's cos and sin [batch, tokens, pairs]."""

    positions: Tensor
    cos: Tensor
    sin: Tensor


class GroupedAttention:
    """Several query heads share each key and value head, which is what the cache holds."""

    uses = ("norm_linear", "rope", "cache_append", "attention", "rope_cached_attention", "linear")

    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, ops: Ops) -> None:
        shape = cast(Grouped, config.attention)
        self.config, self.shape, self.layer, self.ops = config, shape, layer, ops
        q, kv = shape.heads * shape.head_width, shape.kv_heads * shape.head_width
        self.cache_width = 2 * kv
        self.gain = weights.tensor("input_layernorm.weight", config.width)
        own = weights.under("self_attn")
        self.qkv = own.packed({"q_proj.weight": q, "k_proj.weight": kv, "v_proj.weight": kv}, config.width)
        self.output = own.tensor("o_proj.weight", config.width, q)

    def __call__(self, x: Tensor, place: Place, cache: Cache) -> Tensor:
        ops, shape, (positions, cos, sin) = self.ops, self.shape, place
        qkv = ops.norm_linear(x, self.gain, self.config.eps, self.qkv).unflatten(2, (-1, shape.head_width))
        q, k, v = qkv.split([shape.heads, shape.kv_heads, shape.kv_heads], dim=2)
        keys, values = cache.keys_and_values(self.layer, shape.kv_heads)
        if x.shape[1] == 1:
            mixed = ops.rope_cached_attention(q, k, v, cos, sin, keys, values, positions, shape.scale)
        else:
            q, k = ops.rope(q, cos, sin), ops.rope(k, cos, sin)
            ops.cache_append(keys.flatten(2), k.flatten(2), positions)
            ops.cache_append(values.flatten(2), v.flatten(2), positions)
            mixed = causal_attention(ops, q, k, v, shape.scale)
        return ops.linear(mixed.flatten(2), self.output, None, x, self.config.residual_scale)


class LatentAttention:
    """MLA. The cache holds one short latent for each token, from which every head's key and value can be made.

    A prompt has as many queries as keys, and is cheapest with the latents expanded. A decode step has one query,
    and absorbs the expansion into it instead: see `absorbed_mla`.
    """

    uses = ("norm_linear", "rms_norm", "rope", "cache_append", "attention", "absorbed_mla", "linear")

    def __init__(self, config: DecoderConfig, weights: Weights, layer: int, ops: Ops) -> None:
        shape = cast(Latent, config.attention)
        self.config, self.shape, self.layer, self.ops = config, shape, layer, ops
        self.cache_width = shape.latent + shape.rotary
        self.gain = weights.tensor("input_layernorm.weight", config.width)
        own, q = weights.under("self_attn"), shape.heads * (shape.nope + shape.rotary)
        if shape.query_rank:
            self.query_gain = own.tensor("q_a_layernorm.weight", shape.query_rank)
            self.query_up = own.tensor("q_b_proj.weight", q, shape.query_rank)
        query = "q_a_proj.weight" if shape.query_rank else "q_proj.weight"
        self.down = own.packed(
            {query: shape.query_rank or q, "kv_a_proj_with_mqa.weight": self.cache_width}, config.width
        )
        self.latent_gain = own.tensor("kv_a_layernorm.weight", shape.latent)
        self.up = own.tensor("kv_b_proj.weight", shape.heads * (shape.nope + shape.value_width), shape.latent)
        key_up, self.value_up = self.up.unflatten(0, (shape.heads, -1)).split([shape.nope, shape.value_width], dim=1)
        self.key_up = own.derived("key_up", lambda: key_up.transpose(1, 2).contiguous())  # [heads, latent, nope]
        self.output = own.tensor("o_proj.weight", config.width, shape.heads * shape.value_width)

    def __call__(self, x: Tensor, place: Place, cache: Cache) -> Tensor:
        down = self.ops.norm_linear(x, self.gain, self.config.eps, self.down)
        q, kv = down[..., : -self.cache_width], down[..., -self.cache_width :]
        if self.shape.query_rank:
            q = self.ops.norm_linear(q, self.query_gain, LATENT_EPS, self.query_up)
        attend = self.absorbed if x.shape[1] == 1 else self.expanded
        mixed = attend(q.unflatten(2, (self.shape.heads, -1)), kv, place, cache)
        return self.ops.linear(mixed.flatten(2), self.output, None, x)

    def expanded(self, q: Tensor, kv: Tensor, place: Place, cache: Cache) -> Tensor:
        ops, shape, (positions, cos, sin) = self.ops, self.shape, place
        latent = ops.rms_norm(kv[..., : shape.latent], self.latent_gain, LATENT_EPS)
        k_rope = ops.rope(kv[:, :, None, shape.latent :], cos, sin, True)  # one for all heads
        row = torch.cat([latent, k_rope[:, :, 0]], dim=-1)
        ops.cache_append(cache.pages(self.layer), row, positions, cache.block_table)

        k_nope, v = (
            ops.linear(latent, self.up).unflatten(2, (shape.heads, -1)).split([shape.nope, shape.value_width], 3)
        )
        k = torch.cat([k_nope, k_rope.expand(-1, -1, shape.heads, -1)], dim=-1)
        q = torch.cat([q[..., : shape.nope], ops.rope(q[..., shape.nope :], cos, sin, True)], dim=-1)
        return causal_attention(ops, q, k, v, shape.scale)

    def absorbed(self, q: Tensor, kv: Tensor, place: Place, cache: Cache) -> Tensor:
        return self.ops.absorbed_mla(
            q, kv, self.latent_gain, LATENT_EPS, place.cos, place.sin, self.key_up, self.value_up,
            cache.pages(self.layer), cache.block_table, place.positions, self.shape.scale,
        )  # fmt: skip


def causal_attention(ops: Ops, q: Tensor, k: Tensor, v: Tensor, scale: float) -> Tensor:
    """A long prompt's queries go in chunks, so that even unfused scores take memory in proportion to its length."""
    chunks = [
        ops.attention(q[:, end - QUERY_CHUNK : end], k[:, :end], v[:, :end], scale, True)
        for end in range(QUERY_CHUNK, q.shape[1] + QUERY_CHUNK, QUERY_CHUNK)
    ]
    return chunks[0] if len(chunks) == 1 else torch.cat(chunks, dim=1)
