"""Stereo to mono: out[i] = (left[i] + right[i]) / 65536.

A sound file holds each sample as an int16, from −32768 to 32767. A model wants one channel, as floats from −1 to 1: so
take the mean of the two, and divide it by 32768. Three types meet here: the inputs', the output's, and the one that
the arithmetic is done in.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check stereo_to_mono`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def stereo_to_mono_kernel(left_ptr, right_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # TODO: one program owns BLOCK neighbouring samples. The sum must not overflow, and only the store may round.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def stereo_to_mono(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    """left [count] and right [count], in int16 -> [count], in `dtype`"""
    out, count = torch.empty_like(left, dtype=dtype), len(left)
    block = tiles(left, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    stereo_to_mono_kernel[grid](left, right, out, count, **block)
    return out
