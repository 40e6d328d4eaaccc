"""`torch.bincount` would wait for the device, so the slots are added to their bins with `index_add_`."""

import torch
from torch import Tensor


def group_count(experts: Tensor, num_experts: int) -> Tensor:
    bins = (experts.flatten() + 1).clamp_(min=0)  # the dropped slots are counted in a spare first bin
    counts = bins.new_zeros(num_experts + 1, dtype=torch.int32)
    return counts.index_add_(0, bins, torch.ones_like(bins, dtype=torch.int32))[1:]
