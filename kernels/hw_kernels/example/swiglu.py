"""SwiGLU: silu(gate) · up, where silu(g) = g · sigmoid(g), and each row of the input is [gate | up].

Two elements are read for each element written, so memory bandwidth is the limit.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import as_rows, launcher, tiles


@triton.jit
def swiglu_kernel(x_ptr, out_ptr, row_stride, width, BLOCK: tl.constexpr):
    # SOLUTION: program (row, j) owns block j of one output row. Each `up` is `width` elements after its gate.
    row = tl.program_id(0).to(tl.int64)
    columns = tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    inside = columns < width
    gate_ptrs = x_ptr + row * row_stride + columns
    gate = tl.load(gate_ptrs, mask=inside, other=0.0).to(tl.float32)
    up = tl.load(gate_ptrs + width, mask=inside, other=0.0).to(tl.float32)
    tl.store(out_ptr + row * width + columns, gate * tl.sigmoid(gate) * up, mask=inside)
    # END SOLUTION


@launcher
def swiglu(x: Tensor) -> Tensor:
    """x [..., 2 × width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1] // 2
    out = x.new_empty(*x.shape[:-1], width)
    grid = lambda meta: (len(rows), triton.cdiv(width, meta["BLOCK"]))
    swiglu_kernel[grid](rows, out, rows.stride(0), width, **tiles(x, BLOCK=(width, 1024)))
    return out
