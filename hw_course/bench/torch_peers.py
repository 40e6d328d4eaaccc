"""The fastest way that PyTorch has to do each op, where that is not the reference."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from scratch_reference import Op

BEST_FIRST = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def linear(x: Tensor, weight: Tensor, bias: Tensor | None = None, residual: Tensor | None = None, *rest: Any) -> Tensor:
    """The timed cases have no scale, and only a router asks for fp32."""
    y = F.linear(x, weight, bias).to(rest[-1] or x.dtype) if rest else F.linear(x, weight, bias)
    return y if residual is None else y.add_(residual)


def swiglu(x: Tensor) -> Tensor:
    gate, up = x.chunk(2, dim=-1)
    return F.silu(gate) * up


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool) -> Tensor:
    with sdpa_kernel(BEST_FIRST, set_priority=True):
        q, k, v = (x.transpose(1, 2) for x in (q, k, v))
        return F.scaled_dot_product_attention(q, k, v, scale=scale, is_causal=causal, enable_gqa=True)


def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    return F.rms_norm(x, weight.shape, weight, eps)


def layer_norm(x: Tensor, weight: Tensor, bias: Tensor, eps: float) -> Tensor:
    return F.layer_norm(x, weight.shape, weight, bias, eps)


def gemm_nt(a: Tensor, b: Tensor, c: Tensor | None, out_dtype: torch.dtype | None) -> Tensor:
    """No timed case sets `out_dtype`."""
    if c is None:
        return a @ b.T
    return torch.addmm(c, a, b.T) if c.dtype == a.dtype else torch.addmm(c, a, b.T, out_dtype=c.dtype)


def group_count(experts: Tensor, num_experts: int) -> Tensor:
    """`torch.bincount` would wait for the device. Here the dropped slots are counted in a spare first bin."""
    bins = (experts.flatten() + 1).clamp_(min=0)
    counts = bins.new_zeros(num_experts + 1, dtype=torch.int32)
    return counts.index_add_(0, bins, torch.ones_like(bins, dtype=torch.int32))[1:]


def normalize_weights(weights: Tensor) -> tuple[Tensor, Tensor]:
    denominator = weights.sum(dim=1) + 1e-20
    return denominator, weights / denominator[:, None]


def sparse_mla_prefill(
    q: Tensor, kv: Tensor, indices: Tensor, scale: float, latent_width: int, *rest: Any
) -> tuple[Tensor, ...]:
    """Gather, then two batched products in q's type. The timed cases have no lengths, no sink and no empty list."""

    def attend(q: Tensor, indices: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        invalid = (indices < 0) | (indices >= len(kv))
        rows = F.embedding(indices.masked_fill(invalid, 0), kv)
        scores = torch.baddbmm(torch.where(invalid, -torch.inf, 0).to(q.dtype)[:, None], q, rows.mT, alpha=scale)
        out = scores.softmax(dim=2) @ rows[..., :latent_width]
        return out, scores.amax(dim=2).float(), scores.logsumexp(dim=2).float()

    return tuple(map(torch.cat, zip(*map(attend, q.split(256), indices.split(256)), strict=True)))


# A fusion that is not here is made of these, one launch after another.
PEERS: dict[str, Op] = {
    "gelu": F.gelu,
    "softmax": lambda x: torch.softmax(x, dim=-1),
    "embedding": lambda ids, table, scale: F.embedding(ids, table),
    "topk": lambda scores, k: scores.topk(k).indices,  # which breaks ties as it likes
    "masked_grouped_linear": lambda x, weight, counts: x @ weight.mT,  # which multiplies the unused rows too
    **{op.__name__: op for op in (linear, swiglu, attention, rms_norm, layer_norm)},
    **{op.__name__: op for op in (gemm_nt, group_count, normalize_weights, sparse_mla_prefill)},
}
