"""RMSNorm's backward pass without atomics.

In `example`, every row adds to the same few addresses, and those additions wait for one another. Here a program loops
over many rows, and keeps its part of dweight in registers. A second kernel adds up the parts.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.cards import card_of
from hw_kernels.launch import as_rows, block_for, launcher, tiles
from hw_kernels.tuned.common.gradient_product import add_parts
from hw_kernels.tuned.common.pieces import inverse_rms, load_row


@triton.jit
def norm_backward_kernel(
    dy_ptr, x_ptr, weight_ptr, dx_ptr, parts_ptr, dy_stride, x_stride, rows, eps,
    WIDTH: tl.constexpr, BLOCK_M: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    k = tl.arange(0, BLOCK_K)[None, :]
    weight = load_row(weight_ptr, k, WIDTH)
    dweight = tl.zeros([BLOCK_M, BLOCK_K], tl.float32)
    for start in range(tl.program_id(0) * BLOCK_M, rows, tl.num_programs(0) * BLOCK_M):
        m = start + tl.arange(0, BLOCK_M)[:, None].to(tl.int64)
        inside = (m < rows) & (k < WIDTH)
        dy = tl.load(dy_ptr + m * dy_stride + k, mask=inside, other=0.0).to(tl.float32)
        x = tl.load(x_ptr + m * x_stride + k, mask=inside, other=0.0).to(tl.float32)
        r = inverse_rms(x, eps, WIDTH)
        unit, g = tl.where(m < rows, x * r, 0.0), dy * weight  # if eps is 0, r is infinite in the padding
        dx = r * (g - unit * (tl.sum(g * unit, axis=1, keep_dims=True) / WIDTH))
        tl.store(dx_ptr + m * WIDTH + k, dx, mask=inside)
        dweight += dy * unit
    tl.store(parts_ptr + tl.program_id(0) * WIDTH + k, tl.sum(dweight, axis=0, keep_dims=True), mask=k < WIDTH)


@launcher
def rms_norm_backward(dy: Tensor, x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """dy and x [..., width], weight [width] -> dx [..., width], dweight [width]"""
    dy_rows, x_rows, width = as_rows(dy), as_rows(x), x.shape[-1]
    rows, block_k = len(x_rows), block_for(width)
    block_m = min(tiles(x, BLOCK_M=(rows, max(1, 2048 // block_k)))["BLOCK_M"], 2**20 // block_k)
    programs = min(triton.cdiv(rows, block_m), 4 * card_of(x).processors)
    dx, dweight = x.new_empty(x.shape), weight.new_empty(width)
    parts = x.new_empty(programs, width, dtype=torch.float32)
    norm_backward_kernel[(programs,)](
        dy_rows, x_rows, weight, dx, parts, dy_rows.stride(0), x_rows.stride(0), rows, eps,
        WIDTH=width, BLOCK_M=block_m, BLOCK_K=block_k, num_warps=4 if block_k <= 2048 else 16,
    )  # fmt: skip
    add_parts(parts, dweight)
    return dx, dweight
