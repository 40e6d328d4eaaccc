"""A lookup, and a second launch only for the models that scale their embeddings."""

import torch.nn.functional as F
from torch import Tensor


def embedding(ids: Tensor, table: Tensor, scale: float = 1.0) -> Tensor:
    rows = F.embedding(ids, table)
    return rows if scale == 1 else rows.mul_(scale)
