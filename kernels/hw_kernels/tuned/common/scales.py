"""Weights in fp8: finding their scales, and where in a sum to apply them.

One scale applies to 128 steps along K. So sum a run of products first, and multiply that sum by the scale once.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import rows_per_scale
from hw_kernels.tuned.common.int4 import dot_each_word
from scratch_reference import fp8

DEPTH = tl.constexpr(fp8.DEPTH)
RUN = tl.constexpr(8)  # one thread loads this many neighbouring weights, and sums them without other threads

Scales = tuple[Tensor, int, int, int] | None  # the scales, their strides by expert and by row, log₂ of a block's rows


def scales_of(values: Tensor, scales: Tensor | None) -> Scales:
    """The one argument with which a kernel finds the scales of values [rows, K] or [experts, rows, K]."""
    if scales is None:
        return None
    return scales, scales.stride(0), scales.stride(-2), rows_per_scale(values, scales).bit_length() - 1


@triton.jit
def scale_rows(scales, expert, rows):
    """A pointer to the first scale of each of these rows, if they have any."""
    if scales is None:
        return 0
    else:
        return scales[0] + expert * scales[1] + (rows >> scales[3]) * scales[2]


@triton.jit
def load_run_scales(scales, expert, rows, start, K: tl.constexpr, BLOCK_K: tl.constexpr):
    """[rows, BLOCK_K / RUN]: the scale of each run of weights from column `start` on. Plain weights need none."""
    if scales is None:
        return 1.0
    else:
        k = tl.minimum(start + RUN * tl.arange(0, BLOCK_K // RUN), K - 1)
        ptrs = scale_rows(scales, expert, rows)[:, None] + k[None, :] // DEPTH
        return tl.load(ptrs.ravel()).reshape(ptrs.shape)  # a flat load puts each scale in the thread that has its run


@triton.jit
def weigh(w, run_scales, x):
    """Terms whose sum along axis 1 is each row of w times x, for w [rows, BLOCK_K] and fp32 x [1, BLOCK_K]."""
    if w.dtype.is_fp8():
        return tl.sum(in_runs(w).to(tl.float32) * in_runs(x), axis=2) * run_scales
    elif w.dtype == tl.int32:
        return dot_each_word(w, in_runs(x)) * run_scales.to(tl.float32)
    else:
        return w * (x * run_scales)


@triton.jit
def in_runs(rows):
    return rows.reshape(rows.shape[0], rows.shape[1] // RUN, RUN)
