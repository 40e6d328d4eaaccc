"""LayerNorm and a projection: one launch for one row. This is `norm_linear` with Whisper's norm, and a bias."""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import as_rows, launcher, whole_rows
from scratch_reference.fusions import NO_RESIDUAL, Part


@triton.jit
def layer_norm_matvec_kernel(
    x_ptr, gain_ptr, shift_ptr, weight_ptr, bias_ptr, out_ptr, weight_stride, eps,
    N: tl.constexpr, K: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w = tl.load(weight_ptr + n[:, None] * weight_stride + k, mask=(n[:, None] < N) & (k < K), other=0.0)
    gain = tl.load(gain_ptr + k, mask=k < K, other=0.0)
    shift = tl.load(shift_ptr + k, mask=k < K, other=0.0)
    bias = 0.0 if bias_ptr is None else tl.load(bias_ptr + n, mask=n < N, other=0.0)
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    x = tl.load(x_ptr + k, mask=k < K, other=0.0).to(tl.float32)
    centred = tl.where(k < K, x - tl.sum(x) / K, 0.0)
    normed = centred * tl.rsqrt(tl.sum(centred * centred) / K + eps) * gain + shift
    tl.store(out_ptr + n, tl.sum(w * normed, axis=1) + bias, mask=n < N)


@launcher
def layer_norm_linear(
    x: Tensor,
    gain: Tensor,
    shift: Tensor,
    eps: float,
    weight: Tensor,
    bias: Tensor | None = None,
    out_dtype: torch.dtype | None = None,
    *,
    layer_norm: Part,
    linear: Part,
) -> Tensor:
    """x [..., K], gain and shift [K], weight [N, K], bias [N] -> [..., N]"""
    if len(as_rows(x)) > 1:
        return linear(layer_norm(x, gain, shift, eps), weight, bias, NO_RESIDUAL, 1.0, out_dtype)

    N, K = weight.shape
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    block, overlap = whole_rows(weight, 2), card_of(x).dependent_launch
    layer_norm_matvec_kernel[(triton.cdiv(N, block["BLOCK_N"]),)](
        x, gain, shift, weight, bias, out, weight.stride(0), eps,
        N=N, K=K, OVERLAP=overlap, launch_pdl=overlap, num_warps=2, **block,
    )  # fmt: skip
    return out
