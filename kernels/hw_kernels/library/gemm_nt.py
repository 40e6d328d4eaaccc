"""This op is cuBLAS's own GEMM, which PyTorch calls `mm` and `addmm`."""

import torch
from torch import Tensor

from hw_kernels.library.linear import linear


def gemm_nt(a: Tensor, b: Tensor, c: Tensor | None = None, out_dtype: torch.dtype | None = None) -> Tensor:
    if c is None:
        return linear(a, b, out_dtype=out_dtype)
    if c.dtype != a.dtype and a.is_cuda and a.numel():  # only cuBLAS can read 16 bits and write 32 bits
        return torch.addmm(c, a, b.T, out_dtype=c.dtype)
    return torch.addmm(c, a.to(c.dtype), b.T.to(c.dtype))
