"""Linear: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

A program owns one tile of the output, and loops along K. The kernel says only which tiles to multiply. The compiler
chooses how to load the tiles, how many loads run at once, and which tensor-core instruction to use.
"""

import cuda.tile as ct
import torch
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel, for_tensor_cores
from hw_kernels.launch import as_rows, launcher, tiles


@TileKernel
def linear_kernel(
    x, weight, bias, residual, out, scale,
    HAS_BIAS: ct.Constant[bool], HAS_RESIDUAL: ct.Constant[bool],
    BLOCK_M: ct.Constant[int], BLOCK_N: ct.Constant[int], BLOCK_K: ct.Constant[int],
):  # fmt: skip
    # SOLUTION: program (i, j) owns one [BLOCK_M, BLOCK_N] tile. Add up the results of `ct.mma` along K in fp32, and pad
    # with zeros. `order="F"` loads from the transpose of an array. Pass each operand through `for_tensor_cores`.
    i, j = ct.bid(0), ct.bid(1)
    acc = ct.zeros((BLOCK_M, BLOCK_N), ct.float32)
    for k in range(ct.cdiv(x.shape[1], BLOCK_K)):
        left = ct.load(x, (i, k), (BLOCK_M, BLOCK_K), padding_mode=ZERO)
        right = ct.load(weight, (k, j), (BLOCK_K, BLOCK_N), order="F", padding_mode=ZERO)
        acc = ct.mma(for_tensor_cores(left), for_tensor_cores(right), acc)

    if HAS_BIAS:
        acc += ct.load(bias, (j,), (BLOCK_N,))
    acc *= scale
    if HAS_RESIDUAL:
        acc += ct.load(residual, (i, j), (BLOCK_M, BLOCK_N))
    ct.store(out, (i, j), acc.astype(out.dtype))
    # END SOLUTION


@launcher
def linear(
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
    out_dtype: torch.dtype | None = None,
) -> Tensor:
    """x [..., K], weight [N, K], bias [N], residual [..., N] -> [..., N]"""
    rows = as_rows(x)
    (M, K), N = rows.shape, len(weight)
    out = x.new_empty(*x.shape[:-1], N, dtype=out_dtype)
    side = 128 if M > 64 else 64  # with few rows, small tiles waste less and make more programs
    block = tiles(x, BLOCK_M=(M, side), BLOCK_N=(N, side), BLOCK_K=(K, 128 // x.itemsize))
    grid = (ct.cdiv(M, block["BLOCK_M"]), ct.cdiv(N, block["BLOCK_N"]))
    # An array argument cannot be None, so a missing array is replaced by a number that the kernel never reads.
    linear_kernel[grid](
        rows, weight, 0 if bias is None else bias, 0 if residual is None else as_rows(residual), as_rows(out), scale,
        HAS_BIAS=bias is not None, HAS_RESIDUAL=residual is not None, **block,
    )  # fmt: skip
    return out
