"""Stereo to mono: out[i] = (left[i] + right[i]) / 65536.

A sound file holds each sample as an int16, from −32768 to 32767. A model needs one channel, as floats from −1 to 1. So
take the mean of the two channels, and divide the mean by 32768. Three data types are involved: the input type, the
output type, and the type used for the arithmetic.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check stereo_to_mono`. If you are stuck, add --hint or --debug.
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
