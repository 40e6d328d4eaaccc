"""Stereo to mono: out[i] = (left[i] + right[i]) / 65536.

A sound file holds each sample as an int16, from −32768 to 32767. A model needs one channel, as floats from −1 to 1. So
take the mean of the two channels, and divide the mean by 32768. Three data types are involved: the input type, the
output type, and the type used for the arithmetic.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def stereo_to_mono_kernel(left_ptr, right_ptr, out_ptr, count, BLOCK: tl.constexpr):
    # SOLUTION: one program owns BLOCK neighbouring samples. The sum must not overflow, and only the store may round.
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    inside = offsets < count
    left = tl.load(left_ptr + offsets, mask=inside).to(tl.float32)
    right = tl.load(right_ptr + offsets, mask=inside).to(tl.float32)
    tl.store(out_ptr + offsets, (left + right) * (1 / 65536), mask=inside)
    # END SOLUTION


@launcher
def stereo_to_mono(left: Tensor, right: Tensor, dtype: torch.dtype) -> Tensor:
    """left [count] and right [count], in int16 -> [count], in `dtype`"""
    out, count = torch.empty_like(left, dtype=dtype), len(left)
    block = tiles(left, BLOCK=(count, 1024))
    grid = (triton.cdiv(count, block["BLOCK"]),)
    stereo_to_mono_kernel[grid](left, right, out, count, **block)
    return out
