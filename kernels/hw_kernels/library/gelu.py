"""PyTorch's GELU uses erf by default, as the reference does."""

import torch.nn.functional as F
from torch import Tensor


def gelu(x: Tensor) -> Tensor:
    return F.gelu(x)
