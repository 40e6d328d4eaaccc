"""Softmax: y = exp(x − max x) / Σ exp(x − max x), along each row.

Memory bandwidth is the limit, and the kernel does two things to reach that limit. First, a thread loads a pack of up to
16 bytes at a time, and starts all its loads before it uses any result. Second, the row stays in the block's registers,
so it is read only once. A row that is too wide for the registers goes to a second kernel, which reads the row three
times. A row that is all −inf gives zeros.
"""

from torch import Tensor

from hw_kernels.cuda.runtime import MOST_THREADS, CudaKernel, blocks, pack_size, whole_warps
from hw_kernels.launch import as_rows, launcher

HELD = 32  # elements per thread; in the largest block, a thread has 64 registers

softmax_kernel = CudaKernel(r"""
template <typename T, int PACK, int PACKS>
__global__ void __launch_bounds__(1024) softmax_kernel(const T* x, T* out, int64 row_stride, int width) {
    const auto* x_row = reinterpret_cast<const Pack<T, PACK>*>(x + blockIdx.x * row_stride);
    auto* out_row = reinterpret_cast<Pack<T, PACK>*>(out + int64(blockIdx.x) * width);
    const int count = width / PACK;
    // SOLUTION: one block owns one row of `count` packs, and each thread holds up to PACKS packs, `blockDim.x` apart.
    // An array stays in registers only if its loops are unrolled. Unused entries must add nothing to the sum. Use
    // `block_max`, `fast_exp` and `block_sum`.
    Pack<T, PACK> packs[PACKS];
    #pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const int place = p * blockDim.x + threadIdx.x;
        for (int i = 0; i < PACK; ++i) packs[p].at[i] = -INFINITY;
        if (place < count) packs[p] = x_row[place];
    }

    float values[PACKS][PACK], top = -INFINITY, total = 0.0f;
    #pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        for (int i = 0; i < PACK; ++i) {
            values[p][i] = packs[p].at[i];
            top = fmaxf(top, values[p][i]);
        }
    }
    top = block_max(top);
    if (top == -INFINITY) top = 0.0f;  // -inf minus -inf would be NaN

    #pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        for (int i = 0; i < PACK; ++i) {
            values[p][i] = fast_exp(values[p][i] - top);
            total += values[p][i];
        }
    }
    total = block_sum(total);
    const float share = total == 0.0f ? 0.0f : 1.0f / total;

    #pragma unroll
    for (int p = 0; p < PACKS; ++p) {
        const int place = p * blockDim.x + threadIdx.x;
        for (int i = 0; i < PACK; ++i) packs[p].at[i] = values[p][i] * share;
        if (place < count) out_row[place] = packs[p];
    }
    // END SOLUTION
}
""")

three_pass_kernel = CudaKernel(r"""
template <typename T>
__global__ void three_pass_kernel(const T* x, T* out, int64 row_stride, int64 width) {
    x += blockIdx.x * row_stride;
    out += blockIdx.x * width;

    float top = -INFINITY, total = 0.0f;
    for (int64 i = threadIdx.x; i < width; i += blockDim.x) top = fmaxf(top, x[i]);
    top = block_max(top);
    if (top == -INFINITY) top = 0.0f;

    for (int64 i = threadIdx.x; i < width; i += blockDim.x) total += fast_exp(x[i] - top);
    total = block_sum(total);
    const float share = total == 0.0f ? 0.0f : 1.0f / total;

    for (int64 i = threadIdx.x; i < width; i += blockDim.x) out[i] = fast_exp(x[i] - top) * share;
}
""")


@launcher
def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    rows, width = as_rows(x), x.shape[-1]
    out = x.new_empty(x.shape)
    grid, threads, pack = (len(rows),), whole_warps(blocks(width, HELD)), pack_size(rows)
    if width <= HELD * MOST_THREADS:
        softmax_kernel[grid](rows, out, rows.stride(0), width, threads=threads, PACK=pack, PACKS=HELD // pack)
    else:
        three_pass_kernel[grid](rows, out, rows.stride(0), width, threads=threads)
    return out
