"""Number the slots with one running sum, which takes fewer launches than a sort.

Make a table with a row for each expert and a column for each slot, and put a 1 where the slot names the expert. Reading
the table row by row, the n-th 1 belongs to the slot that gets the n-th position.
"""

import torch
from torch import Tensor


def moe_map(experts: Tensor, num_experts: int) -> tuple[Tensor, Tensor, Tensor]:
    table = experts.new_empty(num_experts, experts.numel(), dtype=torch.int32)
    torch.eq(experts.flatten(), torch.arange(num_experts, dtype=experts.dtype, device=table.device)[:, None], out=table)
    running = table.flatten().cumsum(dim=0, dtype=torch.int32).view_as(table)
    counts = table.sum(dim=1, dtype=torch.int32)
    positions = (running * table).amax(dim=0) - 1  # a dropped slot's column has no 1, so its position is −1
    return positions.view(experts.shape), running[:, -1] - counts, counts
