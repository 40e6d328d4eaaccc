"""Whisper's feed-forward layer: two launches for one row, one for each matrix.

The first kernel is `layer_norm_linear` with GELU at its end. The second matrix cannot join that kernel, because each of
its outputs needs the results of all the first kernel's programs.
"""

import triton
import triton.language as tl
from torch import Tensor
from triton.language.extra.cuda import gdc_launch_dependents, gdc_wait

from hw_kernels.cards import card_of
from hw_kernels.launch import as_rows, launcher, whole_rows
from scratch_reference.fusions import Part


@triton.jit
def gelu_matvec_kernel(
    x_ptr, gain_ptr, shift_ptr, weight_ptr, bias_ptr, out_ptr, weight_stride, eps,
    N: tl.constexpr, K: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    n, k = tl.program_id(0).to(tl.int64) * BLOCK_N + tl.arange(0, BLOCK_N), tl.arange(0, BLOCK_K)[None, :]
    w = tl.load(weight_ptr + n[:, None] * weight_stride + k, mask=(n[:, None] < N) & (k < K), other=0.0)
    gain = tl.load(gain_ptr + k, mask=k < K, other=0.0)
    shift = tl.load(shift_ptr + k, mask=k < K, other=0.0)
    bias = tl.load(bias_ptr + n, mask=n < N, other=0.0)
    if OVERLAP:
        gdc_wait()
        gdc_launch_dependents()

    x = tl.load(x_ptr + k, mask=k < K, other=0.0).to(tl.float32)
    centred = tl.where(k < K, x - tl.sum(x) / K, 0.0)
    normed = centred * tl.rsqrt(tl.sum(centred * centred) / K + eps) * gain + shift
    y = tl.sum(w * normed, axis=1) + bias
    tl.store(out_ptr + n, y * 0.5 * (1 + tl.erf(y * 0.7071067811865476)), mask=n < N)


@launcher
def gelu_mlp(
    x: Tensor,
    gain: Tensor,
    shift: Tensor,
    eps: float,
    up: Tensor,
    up_bias: Tensor,
    down: Tensor,
    down_bias: Tensor,
    *,
    layer_norm: Part,
    linear_gelu: Part,
    linear: Part,
) -> Tensor:
    """x [..., width], gain and shift [width], up [hidden, width], down [width, hidden] -> [..., width]"""
    if len(as_rows(x)) > 1:
        hidden = linear_gelu(layer_norm(x, gain, shift, eps), up, up_bias)
    else:
        N, K = up.shape
        hidden = x.new_empty(*x.shape[:-1], N)
        block, overlap = whole_rows(up, 2), card_of(x).dependent_launch
        gelu_matvec_kernel[(triton.cdiv(N, block["BLOCK_N"]),)](
            x, gain, shift, up, up_bias, hidden, up.stride(0), eps,
            N=N, K=K, OVERLAP=overlap, launch_pdl=overlap, num_warps=2, **block,
        )  # fmt: skip
    return linear(hidden, down, down_bias, x)
