"""SwiGLU: silu(gate) · up, where silu(g) = g · sigmoid(g), and each row of the input is [gate | up].

Two elements are read for each element written, so memory bandwidth is the limit.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check swiglu`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def swiglu_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # TODO: program (row, j) owns block j of one output row. Each `up` is `width` elements after its gate.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def swiglu(x: Tensor) -> Tensor:
    """x [..., 2 × width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1] // 2
    out = x.new_empty(*x.shape[:-1], width)
    grid = lambda meta: (len(rows), triton.cdiv(width, meta["BLOCK"]))
    swiglu_kernel[grid](rows, out, rows.stride(0), width, **tiles(x, BLOCK=(width, 1024)))
    return out
