"""One indexed write."""

from torch import Tensor


def moe_expand(x: Tensor, positions: Tensor) -> Tensor:
    rows = x.new_empty(positions.numel() + 1, x.shape[1])  # dropped slots land in the spare last row
    rows[positions] = x[:, None]
    return rows[:-1]
