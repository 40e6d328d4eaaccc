"""cuBLAS computes the product and adds the bias. The scale and the residual share a second launch."""

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.library.common import product_in_fp32


def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    if out_dtype in (None, x.dtype):
        y = F.linear(x, weight, bias)
    else:
        y = product_in_fp32(x.reshape(-1, x.shape[-1]), weight.T).view(*x.shape[:-1], -1)
        y = (y if bias is None else y.add_(bias)).to(out_dtype)
    if residual is not None:
        return torch.add(residual, y, alpha=scale, out=y)
    return y if scale == 1 else y.mul_(scale)
