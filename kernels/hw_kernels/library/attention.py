"""SDPA (`scaled_dot_product_attention`) runs the first of its kernels that supports the card and the inputs."""

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.nn.attention import SDPBackend, sdpa_kernel

from hw_kernels.library.common import is_aligned

BEST_FIRST = [SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]


def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    queries, keys, mask = q.shape[1], k.shape[1], None
    if causal and queries != keys:  # SDPA's own mask assumes that the queries are the first tokens, and not the last
        mask = torch.ones(queries, keys, dtype=torch.bool, device=q.device).tril(keys - queries)
    q, k, v = ((x if is_aligned(x) else x.clone()).transpose(1, 2) for x in (q, k, v))
    with sdpa_kernel(BEST_FIRST, set_priority=True):
        out = F.scaled_dot_product_attention(
            q, k, v, mask, is_causal=causal and mask is None, scale=scale, enable_gqa=q.shape[1] != k.shape[1]
        )
    if causal and queries > keys:
        out[:, :, : queries - keys] = 0  # these queries see no key
    return out.transpose(1, 2).contiguous()
