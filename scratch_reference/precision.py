"""Numbers are stored in 16 bits, but sums are computed in at least 32 bits."""

import torch
from torch import Tensor


def widen(x: Tensor) -> Tensor:
    """Convert x to fp32. fp64 stays fp64, so that the same code can compute an exact answer to compare against."""
    return x.to(torch.promote_types(x.dtype, torch.float32))
