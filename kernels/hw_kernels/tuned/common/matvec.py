"""A row or two times a matrix: nearly all of a batch-1 decode step.

Each weight is used only once or twice, so tensor cores do not help, and only bandwidth matters. A program handles a few
whole rows of the weight, and starts to load those rows before it waits for x. Each program also normalises x itself,
because repeating the norm in every program costs less than one more launch.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.int4 import load_words
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import activate, inverse_rms, load_row, normalize, weight_rows
from hw_kernels.tuned.common.scales import RUN, load_run_scales, scale_rows, scales_of, weigh


@triton.jit
def stream(row_ptrs, columns, width):
    """Load weights that this step will not need again. The cache evicts them first, and so keeps the activations."""
    ptrs = row_ptrs + columns
    if ptrs.dtype.element_ty.is_fp8():  # otherwise a thread would load 16 weights, more than it holds of x
        ptrs = tl.max_contiguous(ptrs, [1, RUN])
    return tl.load(ptrs, mask=columns < width, other=0.0, eviction_policy="evict_first")


@triton.jit
def load_weights(row_ptrs, scales, expert, rows, start, k, K: tl.constexpr):
    """Columns start + k of some rows of a weight in any format, and their scales. Pass both to `weigh`."""
    if row_ptrs.dtype.element_ty == tl.int32:
        return load_words(row_ptrs, scale_rows(scales, expert, rows), start, K, k.shape[1])
    else:
        return stream(row_ptrs[:, None], start + k, K), load_run_scales(scales, expert, rows, start, K, k.shape[1])


@triton.jit
def matvec_kernel(
    x_ptr, gain_ptr, shift_ptr, weight_ptr, scales, bias_ptr, residual_ptr, out_ptr,
    x_stride, weight_stride, eps, scale,
    M: tl.constexpr, N: tl.constexpr, K: tl.constexpr, ACTIVATION: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    rows, n = weight_rows(tl.program_id(0), N, ACTIVATION, BLOCK_N)
    row_ptrs = weight_ptr + rows * weight_stride
    k = tl.arange(0, BLOCK_K)[None, :]
    first, first_scales = load_weights(row_ptrs, scales, 0, rows, 0, k, K)
    gain, shift, bias = load_row(gain_ptr, k, K), load_row(shift_ptr, k, K), load_row(bias_ptr, n, N)

    wait_for_inputs(OVERLAP)
    for m in tl.static_range(M):
        x_row = x_ptr + m * x_stride
        x, residual = load_row(x_row, k, K), load_row(residual_ptr, m * N + n, (m + 1) * N)
        factor = 1.0
        if shift_ptr is not None:  # with a norm, one block holds the whole row
            x = normalize(x, k, eps, K, True) * gain + shift
        elif gain_ptr is not None:  # RMSNorm's factor is applied last, so the products need not wait for it
            x, factor = x * gain, inverse_rms(x, eps, K)
        acc = weigh(first, first_scales, x)
        for start in tl.static_range(BLOCK_K, K, BLOCK_K):
            w, run_scales = load_weights(row_ptrs, scales, 0, rows, start, k, K)
            acc += weigh(w, run_scales, load_row(x_row, start + k, K))

        y = activate(tl.sum(acc, axis=1)[None, :] * factor + bias, ACTIVATION, out_ptr.dtype.element_ty)
        tl.store(out_ptr + m * N + n, y * scale + residual, mask=n < N)


def matvec(
    x: Tensor, weight: Tensor, out: Tensor, epilogue: Epilogue, norm: Norm | None, scales: Tensor | None
) -> None:
    """x [M, K] -> out [M, N]"""
    gain, shift, eps = norm or (None, None, 0.0)
    rows, K = len(weight), x.shape[1]
    launch = tables.matvec_launch(
        tables.matvec_tile(rows, K, tables.bits(weight)), x, rows, K, whole_row=norm is not None
    )
    matvec_kernel[(triton.cdiv(rows, launch["BLOCK_N"]),)](
        x, gain, shift, weight, scales_of(weight, scales), epilogue.bias, epilogue.residual, out,
        x.stride(0), weight.stride(0), eps, epilogue.scale,
        M=len(x), N=out.shape[1], K=K, ACTIVATION=epilogue.activation, **launch, **overlap(x),
    )  # fmt: skip
