"""Whole layers, assembled from ops. They are fusions too, so a backend may regroup the work inside them."""

from collections.abc import Callable

import torch
from torch import Tensor

from scratch_reference.fusions import NO_BIAS, NO_RESIDUAL, Part
from scratch_reference.moe import Routing


def mlp(
    x: Tensor,
    gain: Tensor,
    eps: float,
    gate_up: Tensor,
    down: Tensor,
    *,
    rms_norm: Part,
    linear_swiglu: Part,
    linear: Part,
) -> Tensor:
    """Llama's feed-forward layer, with its norm and its residual.

    x [..., width], gain [width], gate_up [2 × hidden, width], down [width, hidden] -> [..., width]
    """
    hidden = linear_swiglu(rms_norm(x, gain, eps), gate_up)
    return linear(hidden, down, NO_BIAS, x)


def gelu_mlp(
    x: Tensor,
    gain: Tensor,
    shift: Tensor,
    eps: float,
    up: Tensor,
    up_bias: Tensor,
    down: Tensor,
    down_bias: Tensor,
    *,
    layer_norm: Part,
    linear_gelu: Part,
    linear: Part,
) -> Tensor:
    """Whisper's feed-forward layer, with its norm and its residual.

    x [..., width], gain and shift [width], up [hidden, width], down [width, hidden] -> [..., width]
    """
    hidden = linear_gelu(layer_norm(x, gain, shift, eps), up, up_bias)
    return linear(hidden, down, down_bias, x)


def absorbed_mla(
    q: Tensor,
    kv: Tensor,
    gain: Tensor,
    eps: float,
    cos: Tensor,
    sin: Tensor,
    key_up: Tensor,
    value_up: Tensor,
    cache: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    rms_norm: Part,
    rope: Part,
    cache_append: Callable[..., None],
    head_linear: Part,
    mla_decode: Callable[..., tuple[Tensor, Tensor]],
) -> Tensor:
    """One decode step of multi-head latent attention, which never expands the cache into keys and values.

    The key for a cached latent c is Wᵁᴷ·c, and q·(Wᵁᴷ·c) = (Wᵁᴷᵀ·q)·c. So the matrix can multiply the one query instead
    of the many latents. In the same way, Wᵁⱽ is applied only once, after the latents have been averaged.

    q [batch, 1, heads, nope + rope], kv [batch, 1, latent + rope], gain [latent], cos and sin [batch, 1, rope / 2],
    key_up [heads, latent, nope], value_up [heads, Dv, latent], cache [pages, page_size, latent + rope],
    positions [batch, 1] -> out [batch, 1, heads, Dv], and a new row in the cache [pages, page_size, width]
    """
    latent, nope = key_up.shape[1:]
    k_rope = rope(kv[:, :, None, latent:], cos, sin, True)[:, :, 0]
    row = torch.cat([rms_norm(kv[..., :latent], gain, eps), k_rope], dim=-1)
    cache_append(cache, row, positions, block_table)

    q_latent = head_linear(q[:, 0, :, :nope], key_up)[:, None]
    query = torch.cat([q_latent, rope(q[..., nope:], cos, sin, True)], dim=-1)
    mixed, _ = mla_decode(query, cache, block_table, positions[:, 0] + 1, scale, latent)
    return head_linear(mixed[:, 0], value_up)[:, None]


def moe(
    x: Tensor,
    gain: Tensor,
    eps: float,
    router: Tensor,
    router_bias: Tensor | None,
    routing: Routing,
    gate_up: Tensor,
    down: Tensor,
    *,
    rms_norm: Part,
    linear: Part,
    route: Callable[..., tuple[Tensor, Tensor]],
    moe_map: Callable[..., tuple[Tensor, Tensor, Tensor]],
    moe_expand: Part,
    grouped_linear_swiglu: Part,
    grouped_linear: Part,
    moe_reduce: Part,
) -> Tensor:
    """The mixture-of-experts layer, with its norm and its residual. The router's logits are kept in fp32.

    x [tokens, width], gain [width], router [routed, width], router_bias [routed],
    gate_up [experts, 2 × hidden, width], down [experts, width, hidden] -> [tokens, width]
    """
    normed = rms_norm(x, gain, eps)
    logits = linear(normed, router, NO_BIAS, NO_RESIDUAL, 1.0, torch.float32)
    weights, experts = route(logits, router_bias, routing)
    positions, starts, counts = moe_map(experts, len(gate_up))
    hidden = grouped_linear_swiglu(moe_expand(normed, positions), gate_up, starts, counts)
    return moe_reduce(grouped_linear(hidden, down, starts, counts), positions, weights, x)
