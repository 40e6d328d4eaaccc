"""Row sum: out[row] = Σ x[row, column], by a tree.

This kernel does by hand what `tl.sum` does. A thread cannot see another thread's registers, so the threads of a block
put their totals in shared memory. Then half of the threads each add one total from the other half, and so on: 256
totals become one in 8 rounds. Warps run at different speeds, so a barrier must separate the writes of one round from
the reads of the next round.
"""

from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel
from hw_kernels.launch import launcher

THREADS = 256  # a power of two

row_sum_kernel = CudaKernel(r"""
template <typename T, int THREADS>
__global__ void row_sum_kernel(const T* x, T* out, int64 row_stride, int64 width) {
    __shared__ float totals[THREADS];
    // SOLUTION: one block owns one row. Each thread sums every THREADS-th column in fp32. Then halve `totals` until one
    // total is left. Every thread must reach every `__syncthreads()`, so do not put the call inside an `if`.
    const int64 row = blockIdx.x;
    const int thread = threadIdx.x;
    float total = 0.0f;
    for (int64 column = thread; column < width; column += THREADS) total += x[row * row_stride + column];
    totals[thread] = total;

    for (int half = THREADS / 2; half > 0; half /= 2) {
        __syncthreads();
        if (thread < half) totals[thread] += totals[thread + half];
    }
    if (thread == 0) out[row] = totals[0];
    // END SOLUTION
}
""")


@launcher
def row_sum(x: Tensor) -> Tensor:
    """x [rows, width] -> [rows]"""
    rows, width = x.shape
    out = x.new_empty(rows)
    row_sum_kernel[(rows,)](x, out, x.stride(0), width, threads=THREADS, THREADS=THREADS)
    return out
