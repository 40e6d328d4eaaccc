"""SAXPY: out[i] = a · x[i] + y[i].

Here the size of the grid depends on the GPU, not on the data. There are only enough threads to fill the GPU, and each
thread handles many elements. A thread steps by the size of the whole grid (a grid-stride loop), so at every step a
warp's 32 elements are neighbours.

Check your work with `hw check saxpy --kernels FOLDER`.
"""

import torch
from torch import Tensor

from hw_kernels.cards import card_of
from hw_kernels.cuda.runtime import CudaKernel, blocks
from hw_kernels.launch import launcher

THREADS = 256
BLOCKS_PER_PROCESSOR = 8

saxpy_kernel = CudaKernel(r"""
template <typename T>
__global__ void saxpy_kernel(const T* x, const T* y, T* out, float a, int64 count) {
    // TODO: the grid may have fewer threads than there are elements. Start at this thread's index in the grid, and step
    // by the number of threads in the grid.
    static_assert(false, "TODO: put your code in place of this line");
}
""")


@launcher
def saxpy(x: Tensor, y: Tensor, a: float) -> Tensor:
    """x [count], y [count] -> [count]"""
    out, count = torch.empty_like(x), len(x)
    grid = (min(blocks(count, THREADS), BLOCKS_PER_PROCESSOR * card_of(x).processors),)
    saxpy_kernel[grid](x, y, out, a, count, threads=THREADS)
    return out
