"""SwiGLU's backward pass. Each row of x is [gate | up], and each row of dx is [dgate | dup].

    s = sigmoid(gate)        dgate = dy · up · (s + gate · s · (1 − s))        dup = dy · gate · s

Three elements are read and two are written, so memory bandwidth is the limit. Computing s again costs less than
reading a saved copy.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def swiglu_backward_kernel(dy_ptr, x_ptr, dx_ptr, dy_stride, x_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: program (row, j) reads block j of one row of dy, and writes that block of both halves of dx. Work in
    # fp32. A row of dx has 2 × width elements.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    dy = tl.load(dy_ptr + row * dy_stride + columns, mask=inside, other=0.0).to(tl.float32)
    gate_ptrs = x_ptr + row * x_stride + columns
    gate = tl.load(gate_ptrs, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(gate_ptrs + width, mask=inside, other=0.0).to(tl.float32)

    s = tl.sigmoid(gate)
    dgate_ptrs = dx_ptr + row * 2 * width + columns
    tl.store(dgate_ptrs, dy * up * (s + gate * s * (1 - s)), mask=inside)
    tl.store(dgate_ptrs + width, dy * gate * s, mask=inside)
    # END SOLUTION


@launcher
def swiglu_backward(dy: Tensor, x: Tensor) -> Tensor:
    """dy [..., width], x [..., 2 × width] -> dx [..., 2 × width]"""
    dy_rows, x_rows, width = as_rows(dy), as_rows(x), dy.shape[-1]
    dx = x.new_empty(x.shape)
    grid = lambda meta: (len(x_rows), triton.cdiv(width, meta["BLOCK"]))
    block = tiles(x, BLOCK=(width, 1024))
    swiglu_backward_kernel[grid](dy_rows, x_rows, dx, dy_rows.stride(0), x_rows.stride(0), width, **block)
    return dx
