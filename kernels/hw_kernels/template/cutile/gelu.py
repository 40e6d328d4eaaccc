"""GELU: x · Φ(x), where Φ is the normal distribution function.

cuTile has no erf, and the well-known formula with tanh is not the function that the models were trained with. So this
file computes Φ from an exponential and a polynomial. A function that a kernel calls needs no decorator.

Check your work with `hw check gelu --kernels FOLDER`.
"""

import math

import cuda.tile as ct
import torch
from torch import Tensor

from hw_kernels.cutile.runtime import TileKernel
from hw_kernels.launch import launcher, tiles

PEAK = 1 / math.sqrt(2 * math.pi)  # the peak of the normal density


def normal_cdf(x):
    """Φ of an fp32 tile, to within 3e-7, by Zelen and Severo's formula for the area of a tail."""
    t = 1 / (1 + 0.2316419 * ct.abs(x))
    series = t * (0.319381530 + t * (-0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))))
    tail = PEAK * ct.exp(-0.5 * x * x) * series
    return ct.where(x < 0, tail, 1 - tail)


@TileKernel
def gelu_kernel(x, out, BLOCK: ct.Constant[int]):
    # TODO: one program owns one tile of the flattened tensor. `normal_cdf` needs fp32.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def gelu(x: Tensor) -> Tensor:
    """x [...] -> [...]"""
    line = x.contiguous().view(-1)
    out = torch.empty_like(line)
    block = tiles(x, BLOCK=(len(line), 1024))
    gelu_kernel[(ct.cdiv(len(line), block["BLOCK"]),)](line, out, **block)
    return out.view(x.shape)
