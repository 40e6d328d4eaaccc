"""Copy each token's rows together, and add them up in fp32."""

import torch
from torch import Tensor


def moe_reduce(y: Tensor, positions: Tensor, weights: Tensor, residual: Tensor | None = None) -> Tensor:
    rows = y[positions].masked_fill_(positions[..., None] < 0, 0)  # [tokens, slots, width]
    total = (rows * weights[..., None]).sum(dim=1)
    if residual is None:
        return total.to(y.dtype)
    return torch.add(total, residual, out=y.new_empty(total.shape))  # one launch both adds and rounds
