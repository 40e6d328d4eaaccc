"""RMSNorm and a projection: one launch for one row.

Every program of the matrix-vector kernel holds the whole row of x, so every program can normalise that row itself. The
repeated work costs less than a launch. With many rows it would cost more, so then the norm is its own kernel.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import as_rows, launcher, whole_rows
from scratch_reference.fusions import NO_BIAS, NO_RESIDUAL, Part


@triton.jit
def rms_norm_matvec_kernel(
    x_ptr, gain_ptr, weight_ptr, out_ptr, weight_stride, eps, scale,
    N: tl.constexpr, K: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w = tl.load(weight_ptr + n[:, None] * weight_stride + k, mask=(n[:, None] < N) & (k < K), other=0.0)
    gain = tl.load(gain_ptr + k, mask=k < K, other=0.0)
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    x = tl.load(x_ptr + k, mask=k < K, other=0.0).to(tl.float32)
    normed = x * tl.rsqrt(tl.sum(x * x) / K + eps) * gain
    tl.store(out_ptr + n, tl.sum(w * normed, axis=1) * scale, mask=n < N)


@launcher
def norm_linear(
    x: Tensor,
    gain: Tensor,
    eps: float,
    weight: Tensor,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
    *,
    rms_norm: Part,
    linear: Part,
) -> Tensor:
    """x [..., K], gain [K], weight [N, K] -> [..., N]"""
    if len(as_rows(x)) > 1:
        return linear(rms_norm(x, gain, eps), weight, NO_BIAS, NO_RESIDUAL, scale, out_dtype)

    N, K = weight.shape
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    block, overlap = whole_rows(weight, 4), card_of(x).dependent_launch
    rms_norm_matvec_kernel[(triton.cdiv(N, block["BLOCK_N"]),)](
        x, gain, weight, out, weight.stride(0), eps, scale,
        N=N, K=K, OVERLAP=overlap, launch_pdl=overlap, **block,
    )  # fmt: skip
    return out
