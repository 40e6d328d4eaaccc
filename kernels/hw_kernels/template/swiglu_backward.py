"""SwiGLU's backward pass. Each row of x is [gate | up], and each row of dx is [dgate | dup].

    s = sigmoid(gate)        dgate = dy · up · (s + gate · s · (1 − s))        dup = dy · gate · s

Three elements are read and two are written, so memory bandwidth is the limit. Computing s again costs less than
reading a saved copy.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check swiglu_backward`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def swiglu_backward_kernel(dy_ptr, x_ptr, dx_ptr, dy_stride, x_stride, width, BLOCK: tl.constexpr):
    # TODO: program (row, j) reads block j of one row of dy, and writes that block of both halves of dx. Work in fp32. A
    # row of dx has 2 × width elements.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def swiglu_backward(dy: Tensor, x: Tensor) -> Tensor:
    """dy [..., width], x [..., 2 × width] -> dx [..., 2 × width]"""
    dy_rows, x_rows, width = as_rows(dy), as_rows(x), dy.shape[-1]
    dx = x.new_empty(x.shape)
    grid = lambda meta: (len(x_rows), triton.cdiv(width, meta["BLOCK"]))
    block = tiles(x, BLOCK=(width, 1024))
    swiglu_backward_kernel[grid](dy_rows, x_rows, dx, dy_rows.stride(0), x_rows.stride(0), width, **block)
    return dx
