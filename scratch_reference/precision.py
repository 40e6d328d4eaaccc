"""Sixteen bits are for storing numbers. Sums are taken in at least thirty-two."""

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """x in fp32; fp64 stays as it is, so that the same code can give an exact answer to judge by."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
