"""cuDNN's convolution. PyTorch puts the channels before the frames, so the inputs and the output are transposed."""

import torch.nn.functional as F
from torch import Tensor


def conv1d(x: Tensor, weight: Tensor, bias: Tensor, stride: int) -> Tensor:
    return F.conv1d(x.mT, weight.mT, bias, stride, padding=weight.shape[1] // 2).mT.contiguous()
