"""Bring each token's results back from its experts: out[t] = residual[t] + Σ weights[t, slot] · y[positions[t, slot]].

Each token gathers its own rows. If each row were added to its token instead (a scatter), several programs would write
to one address and would need atomics. A position of −1 marks a dropped slot. Rows that no slot points to may hold any
value.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check moe_reduce`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def moe_reduce_kernel(
    y_ptr, positions_ptr, weights_ptr, residual_ptr, out_ptr, y_stride, slots, width, BLOCK: tl.constexpr
):
    # TODO: program (token, j) owns block j of one output row, and sums over the slots in fp32. `residual_ptr` may be
    # None; the residual is laid out like the output.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def moe_reduce(y: Tensor, positions: Tensor, weights: Tensor, residual: Tensor | None = None) -> Tensor:
    """y [rows, width], positions and fp32 weights [tokens, slots], residual [tokens, width] -> [tokens, width]"""
    (tokens, slots), width = positions.shape, y.shape[1]
    out = y.new_empty(tokens, width)
    positions, weights = positions.contiguous(), weights.contiguous()
    residual = None if residual is None else residual.contiguous()
    grid = lambda meta: (tokens, triton.cdiv(width, meta["BLOCK"]))
    block = tiles(y, BLOCK=(width, 1024))
    moe_reduce_kernel[grid](y, positions, weights, residual, out, y.stride(0), slots, width, **block)
    return out
