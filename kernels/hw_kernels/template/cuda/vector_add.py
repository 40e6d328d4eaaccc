"""Vector add: out[i] = x[i] + y[i].

A Triton program is written for a whole block of elements. A CUDA kernel is written for one thread. The thread computes
the index of its element from its index in the block and the block's index in the grid.

Check your work with `hw check vector_add --kernels FOLDER`.
"""

import torch
from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel, blocks
from hw_kernels.launch import launcher

THREADS = 256

vector_add_kernel = CudaKernel(r"""
template <typename T>
__global__ void vector_add_kernel(const T* x, const T* y, T* out, int64 count) {
    // TODO: one thread owns one element. The last block may have more threads than elements.
    static_assert(false, "TODO: put your code in place of this line");
}
""")


@launcher
def vector_add(x: Tensor, y: Tensor) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    vector_add_kernel[(blocks(count, THREADS),)](x, y, out, count, threads=THREADS)
    return out
