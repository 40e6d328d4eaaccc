"""PyTorch's grouped product, where it has a kernel: for bf16, on Hopper and on the data-centre Blackwell GPUs.

Anywhere else, `grouped_mm` would read the counts on the host, which a CUDA graph cannot replay. There we copy the
chosen experts' matrices and use `bmm`. That moves the weights three times: a read, a write and a second read.
"""

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_kernels.library.common import BLACKWELL, HOPPER, gathered_product, generation, is_aligned


def grouped_linear(x: Tensor, weight: Tensor, starts: Tensor, counts: Tensor) -> Tensor:
    """The experts' rows must come in the experts' order, as `moe_map` gives them."""
    has_kernel = generation(x) in (HOPPER, BLACKWELL) and x.dtype == torch.bfloat16
    if has_kernel and is_aligned(x) and is_aligned(weight):
        return F.grouped_mm(x, weight.mT, offs=(starts + counts).int()).contiguous()
    return gathered_product(x, lambda experts: weight.index_select(0, experts), starts, counts)
