"""The simplest matmul: one thread for each element of x · weightᵀ.

This is the slow baseline for `linear`. Every multiplication costs two loads from global memory, and neighbouring
threads read different rows of the weight, so their loads do not coalesce.
"""

from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel, blocks
from hw_kernels.launch import launcher

SIDE = 16  # the side of a square block of threads

naive_matmul_kernel = CudaKernel(r"""
template <typename T>
__global__ void naive_matmul_kernel(
    const T* x, const T* weight, T* out, int64 x_stride, int64 weight_stride, int64 M, int64 N, int64 K
) {
    const int64 m = int64(blockIdx.x) * blockDim.y + threadIdx.y;
    const int64 n = int64(blockIdx.y) * blockDim.x + threadIdx.x;
    if (m >= M || n >= N) return;

    float acc = 0.0f;
    for (int64 k = 0; k < K; ++k) acc += x[m * x_stride + k] * weight[n * weight_stride + k];
    out[m * N + n] = acc;
}
""")


@launcher
def naive_matmul(x: Tensor, weight: Tensor) -> Tensor:
    """x [M, K], weight [N, K] -> [M, N]"""
    (M, K), N = x.shape, len(weight)
    out = x.new_empty(M, N)
    grid = (blocks(M, SIDE), blocks(N, SIDE))
    naive_matmul_kernel[grid](x, weight, out, x.stride(0), weight.stride(0), M, N, K, threads=(SIDE, SIDE))
    return out
