"""The flash kernel for Hopper GPUs, which here also stores the log-sum-exps. Other cards use `example`."""

import torch
from torch import Tensor

from hw_kernels.example.attention_with_lse import attention_with_lse as portable_attention_with_lse
from hw_kernels.launch import describable, launcher
from hw_kernels.tuned.attention import flash


@launcher
def attention_with_lse(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> tuple[Tensor, Tensor]:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> out, and fp32 lse"""
    (batch, queries, heads, D), Dv = q.shape, v.shape[3]
    out, lse = q.new_empty(batch, queries, heads, Dv), q.new_empty(batch, heads, queries, dtype=torch.float32)
    if max(D, Dv) > 256 or not describable(q, k, v, out):
        return portable_attention_with_lse(q, k, v, scale, causal)
    flash(q, k, v, out, lse, scale, causal)
    return out, lse
