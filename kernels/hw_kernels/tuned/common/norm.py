"""RMSNorm and LayerNorm: they differ only in whether the row is centred and shifted."""

from typing import NamedTuple

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, block_for, tiles
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import load_row, normalize


class Norm(NamedTuple):
    gain: Tensor
    shift: Tensor | None  # None for RMSNorm
    eps: float


@triton.jit(do_not_specialize=["rows"])
def norm_kernel(
    x_ptr, gain_ptr, shift_ptr, out_ptr, row_stride, rows, eps,
    WIDTH: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    m = tl.program_id(0).to(tl.int64) * BLOCK_M + tl.arange(0, BLOCK_M)[:, None]
    k = tl.arange(0, BLOCK_K)[None, :]
    gain, shift = load_row(gain_ptr, k, WIDTH), load_row(shift_ptr, k, WIDTH)
    wait_for_inputs(OVERLAP)
    inside = (m < rows) & (k < WIDTH)
    x = tl.load(x_ptr + m * row_stride + k, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + m * WIDTH + k, normalize(x, k, eps, WIDTH, shift_ptr is not None) * gain + shift, mask=inside)


def normalized(x: Tensor, norm: Norm) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    block_k = block_for(width)
    block_m = min(tiles(x, BLOCK_M=(len(rows), 1))["BLOCK_M"], 2**20 // block_k)
    norm_kernel[(triton.cdiv(len(rows), block_m),)](
        rows, norm.gain, norm.shift, out, rows.stride(0), len(rows), norm.eps,
        WIDTH=width, BLOCK_M=block_m, BLOCK_K=block_k, num_warps=4 if block_k <= 4096 else 8, **overlap(x),
    )  # fmt: skip
    return out
