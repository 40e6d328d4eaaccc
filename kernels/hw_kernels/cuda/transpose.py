"""Transpose: out[n, m] = x[m, n], for one matrix or a batch of them.

A warp's accesses coalesce into a few transactions only if their addresses are neighbours. So a tile is read along the
rows of x into shared memory. Then the tile's columns are written along the rows of the output.

Shared memory has 32 banks. Consecutive 4-byte words are in consecutive banks, and a bank serves one word at a time. If
a row of the tile were a multiple of 32 words, a whole column would be in one bank, and a warp would need 32 steps to
read it (a bank conflict). One extra word in each row spreads a column over all the banks.
"""

from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel, blocks
from hw_kernels.launch import launcher

TILE = 64
ROWS = 4  # rows of threads, each as wide as the tile

transpose_kernel = CudaKernel(r"""
template <typename T, int TILE, int ROWS>
__global__ void transpose_kernel(const T* x, T* out, int64 batch_stride, int64 row_stride, int64 M, int64 N) {
    // SOLUTION: block (i, j, matrix) moves one [TILE, TILE] tile, ROWS rows at a time, through a padded array in
    // shared memory. `threadIdx.x` runs along a row both when you read x and when you write the output.
    __shared__ T tile[TILE][TILE + 4 / sizeof(T)];
    const int64 first_m = int64(blockIdx.x) * TILE, first_n = int64(blockIdx.y) * TILE, matrix = blockIdx.z;
    const int column = threadIdx.x;

    #pragma unroll
    for (int start = 0; start < TILE; start += ROWS) {
        const int row = start + threadIdx.y;
        const int64 m = first_m + row, n = first_n + column;
        if (m < M && n < N) tile[row][column] = x[matrix * batch_stride + m * row_stride + n];
    }
    __syncthreads();

    #pragma unroll
    for (int start = 0; start < TILE; start += ROWS) {
        const int row = start + threadIdx.y;
        const int64 n = first_n + row, m = first_m + column;
        if (m < M && n < N) out[(matrix * N + n) * M + m] = tile[column][row];
    }
    // END SOLUTION
}
""")


@launcher
def transpose(x: Tensor) -> Tensor:
    """x [M, N] or [batch, M, N] -> [N, M] or [batch, N, M]"""
    matrices = x[None] if x.ndim == 2 else x
    batch, M, N = matrices.shape
    out = x.new_empty(x.mT.shape)
    grid = (blocks(M, TILE), blocks(N, TILE), batch)
    transpose_kernel[grid](matrices, out, *matrices.stride()[:2], M, N, threads=(TILE, ROWS), TILE=TILE, ROWS=ROWS)
    return out
