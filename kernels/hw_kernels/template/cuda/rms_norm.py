"""RMSNorm: y = x / √(mean(x²) + eps) · weight, along each row.

The block loops over its row twice: once to sum the squares, and once to scale. Each thread loads a pack of up to 16
bytes at a time. The second loop runs so soon that the row is still in the cache. Loops work for a row of any width.

Check your work with `hw check rms_norm --kernels FOLDER`.
"""

from torch import Tensor

from hw_kernels.cuda.runtime import CudaKernel, blocks, pack_size, whole_warps
from hw_kernels.launch import as_rows, launcher

PACKS_PER_THREAD = 2

rms_norm_kernel = CudaKernel(r"""
template <typename T, typename W, int PACK>
__global__ void rms_norm_kernel(const T* x, const W* weight, T* out, int64 row_stride, int64 width, float eps) {
    const auto* x_row = reinterpret_cast<const Pack<T, PACK>*>(x + blockIdx.x * row_stride);
    const auto* gains = reinterpret_cast<const Pack<W, PACK>*>(weight);
    auto* out_row = reinterpret_cast<Pack<T, PACK>*>(out + blockIdx.x * width);
    const int64 count = width / PACK;
    // TODO: one block owns one row of `count` packs. Copy a pack to a variable before you read its `at[i]`, so that the
    // whole pack takes one load. Square in fp32, and add the threads' totals with `block_sum`.
    static_assert(false, "TODO: put your code in place of this line");
}
""")


@launcher
def rms_norm(x: Tensor, weight: Tensor, eps: float) -> Tensor:
    """x [..., width], weight [width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out, pack = x.new_empty(x.shape), pack_size(rows, weight)
    threads = whole_warps(blocks(width, PACKS_PER_THREAD * pack))
    rms_norm_kernel[(len(rows),)](rows, weight, out, rows.stride(0), width, eps, threads=threads, PACK=pack)
    return out
