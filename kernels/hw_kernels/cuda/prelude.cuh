// Helpers for every kernel. This file is compiled before each source, and needs no header from the CUDA toolkit.

using int64 = long long;

#define INFINITY __int_as_float(0x7f800000)
constexpr int WARP = 32;

// The 16-bit types are only for storage. Reading a value gives a float, and assigning a float rounds to nearest.
struct bf16 {
    unsigned short bits;
    bf16() = default;
    __device__ bf16(float value) { asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const { return __uint_as_float(unsigned(bits) << 16); }
};

struct fp16 {
    unsigned short bits;
    fp16() = default;
    __device__ fp16(float value) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(value)); }
    __device__ operator float() const {
        float value;
        asm("cvt.f32.f16 %0, %1;" : "=f"(value) : "h"(bits));
        return value;
    }
};

// N neighbouring elements, which one instruction loads or stores. The address must be a multiple of the pack's size.
template <typename T, int N>
struct alignas(N * sizeof(T)) Pack {
    T at[N];
};

// The hardware's own 2^x. It gives 0 for any result below 2^-126, and so takes fewer instructions than `__expf`.
__device__ inline float fast_exp(float x) {
    float y;
    asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(y) : "f"(x * 1.44269504f));
    return y;
}

// Each lane exchanges values with the lane 16 away, then 8, 4, 2 and 1 away. All 32 lanes then hold the result.
template <typename Combine>
__device__ float warp_reduce(float value, Combine combine) {
    for (int distance = WARP / 2; distance > 0; distance /= 2)
        value = combine(value, __shfl_xor_sync(0xffffffff, value, distance));
    return value;
}

// Every thread of the block must call this, and every thread gets the result. The block is one row of whole warps.
template <typename Combine>
__device__ float block_reduce(float value, float identity, Combine combine) {
    __shared__ float of_warp[WARP];
    const int warp = threadIdx.x / WARP, lane = threadIdx.x % WARP;
    value = warp_reduce(value, combine);
    if (lane == 0) of_warp[warp] = value;
    __syncthreads();
    value = lane < blockDim.x / WARP ? of_warp[lane] : identity;
    __syncthreads();  // otherwise the next call could overwrite values that a slow warp has not read yet
    return warp_reduce(value, combine);
}

__device__ inline float block_sum(float value) {
    return block_reduce(value, 0.0f, [](float a, float b) { return a + b; });
}

__device__ inline float block_max(float value) {
    return block_reduce(value, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
}
