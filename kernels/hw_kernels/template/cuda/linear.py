"""Linear: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

A block owns one tile of the output, and loops along K. At each step its threads copy a slice of x and a slice of the
weight into shared memory, so one load from global memory is used for a whole row or column of the tile. Registers are
used in the same way: a thread keeps 4 × 4 outputs in registers, so 8 reads of shared memory feed 16 multiplications.

These are ordinary fp32 multiplications. `tl.dot` uses tensor cores automatically, but in CUDA C they need special
instructions.

Check your work with `hw check linear --kernels FOLDER`.
"""

import torch
from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel, blocks
from hw_kernels.launch import as_rows, launcher

SIDE = 16  # the side of a square block of threads, and the depth of a slice
EACH = 4  # each thread computes EACH rows and EACH columns

linear_kernel = CudaKernel(r"""
template <typename T, typename Out, int SIDE, int EACH>
__global__ void linear_kernel(
    const T* x, const T* weight, const T* bias, const T* residual, Out* out,
    int64 x_stride, int64 weight_stride, int64 M, int64 N, int64 K, float scale
) {
    constexpr int TILE = SIDE * EACH;
    // TODO: block (i, j) owns one [TILE, TILE] tile, and a thread owns every SIDE-th row and column of the tile. Copy
    // [TILE, SIDE] slices to shared memory, with zeros past the edges, and put a barrier before and after you use them.
    // `bias` and `residual` may be null. The residual has the same layout as the output.
    static_assert(false, "TODO: put your code in place of this line");
}
""")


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
    residual = None if residual is None else residual.contiguous()
    grid = (blocks(M, SIDE * EACH), blocks(N, SIDE * EACH))
    linear_kernel[grid](
        rows, weight, bias, residual, out, rows.stride(0), weight.stride(0), M, N, K, scale,
        threads=(SIDE, SIDE), SIDE=SIDE, EACH=EACH,
    )  # fmt: skip
    return out
