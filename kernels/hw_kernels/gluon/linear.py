"""Linear in Gluon: (x · weightᵀ + bias) · scale + residual, for x [M, K] and weight [N, K].

`tl.dot` hides two different mechanisms. With `mma_v2`, threads load the operands and pass them to the tensor cores in
registers. This works for any shape, on any GPU since Ampere. On Hopper, the copy engine (TMA) fills shared memory, and
the tensor cores read their operands from there (wgmma). Both run asynchronously, and the threads only synchronise them.
"""

import torch
import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import mma_v2
from triton.experimental.gluon.language.nvidia.hopper import tma, warpgroup_mma, warpgroup_mma_wait

from hw_kernels.cards import card_of
from hw_kernels.gluon import runtime
from hw_kernels.launch import as_rows, describable, launcher

FEW_ROWS = 128  # with this many rows or fewer, Hopper's tiles would leave most processors idle
PORTABLE_TILE = {"BLOCK_M": 64, "BLOCK_N": 64, "BLOCK_K": 64, "num_warps": 4}
# Four stages of 48 KB, plus 32 KB for half an output tile, take 224 of the 227 KB that a program may have.
HOPPER_TILE = {"BLOCK_M": 128, "BLOCK_N": 256, "BLOCK_K": 64, "STAGES": 4, "BAND": 16, "num_warps": 8}


@gluon.jit
def finish(acc, m, n, bias_ptr, residual_ptr, M, N, scale):
    """Apply the bias, the scale and the residual to the tile of rows m and columns n."""
    if bias_ptr is not None:
        acc += gl.load(bias_ptr + n, mask=n < N, other=0.0)
    acc *= scale
    if residual_ptr is not None:
        acc += gl.load(residual_ptr + m.to(gl.int64) * N + n, mask=(m < M) & (n < N), other=0.0)
    return acc


@gluon.jit
def linear_kernel(
    x_ptr, weight_ptr, bias_ptr, residual_ptr, out_ptr,
    x_stride, weight_stride, M, N, K, scale,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BLOCK_K: gl.constexpr,
):  # fmt: skip
    DTYPE: gl.constexpr = x_ptr.dtype.element_ty
    PRODUCT: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [2, gl.num_warps() // 2], instr_shape=[16, 8])
    # SOLUTION: program (i, j) owns one tile, in the layout PRODUCT. `runtime.load_tile` gives a layout that suits
    # memory access. Convert each tile to the layout from `runtime.operand` for `mma_v2`. End with `finish`.
    top, left = gl.program_id(0) * BLOCK_M, gl.program_id(1) * BLOCK_N
    acc = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, PRODUCT)
    x = runtime.load_tile(x_ptr, x_stride, top, 0, M, K, BLOCK_M, BLOCK_K)
    w = runtime.load_tile(weight_ptr, weight_stride, left, 0, N, K, BLOCK_N, BLOCK_K)
    for k in range(0, K, BLOCK_K):
        a = gl.convert_layout(x, runtime.operand(0, PRODUCT, DTYPE))  # this goes through shared memory
        b = gl.convert_layout(w.permute(1, 0), runtime.operand(1, PRODUCT, DTYPE))
        # The compiler does not pipeline this loop, so start loading the next tiles before multiplying these tiles.
        x = runtime.load_tile(x_ptr, x_stride, top, k + BLOCK_K, M, K, BLOCK_M, BLOCK_K)
        w = runtime.load_tile(weight_ptr, weight_stride, left, k + BLOCK_K, N, K, BLOCK_N, BLOCK_K)
        acc = mma_v2(a, b, acc)

    i, j = runtime.indices(BLOCK_M, BLOCK_N, PRODUCT)
    m, n = top + i, left + j
    y = finish(acc, m, n, bias_ptr, residual_ptr, M, N, scale)
    gl.store(out_ptr + m.to(gl.int64) * N + n, y, mask=(m < M) & (n < N))
    # END SOLUTION


@gluon.jit
def corner(turn, M, N, BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BAND: gl.constexpr):
    """Where this program's tile number `turn` starts.

    Tiles are numbered down the columns of a band, BAND tiles tall, so tiles that run together share operands in L2.
    """
    tile = gl.program_id(0) + turn * gl.num_programs(0)
    down, across = gl.cdiv(M, BLOCK_M), gl.cdiv(N, BLOCK_N)
    first, within = tile // (BAND * across) * BAND, tile % (BAND * across)
    height = gl.maximum(gl.minimum(down - first, BAND), 1)  # steps that are not wanted are past the last band
    return (first + within % height) * BLOCK_M, within // height * BLOCK_N


@gluon.jit
def request_step(ring, step, steps, x, weight, M, N, DEPTH: gl.constexpr, BAND: gl.constexpr):
    """Steps are numbered across all of a program's tiles, DEPTH per tile, so the ring stays full between tiles."""
    top, left = corner(step // DEPTH, M, N, x.block_shape[0], weight.block_shape[0], BAND)
    k = step % DEPTH * x.block_shape[1]
    runtime.request(ring, step, x, [top, k], weight, [left, k], step < steps)


@gluon.jit(do_not_specialize=["M"])
def hopper_linear_kernel(
    x, weight, bias_ptr, residual_ptr, out, M, scale,
    N: gl.constexpr, K: gl.constexpr,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BLOCK_K: gl.constexpr, STAGES: gl.constexpr, BAND: gl.constexpr,
):  # fmt: skip
    DEPTH: gl.constexpr = (K + BLOCK_K - 1) // BLOCK_K
    HALF: gl.constexpr = BLOCK_N // 2
    PRODUCT: gl.constexpr = runtime.warpgroup_product(BLOCK_N, gl.num_warps())
    HALF_PRODUCT: gl.constexpr = runtime.warpgroup_product(HALF, gl.num_warps())
    turns = gl.cdiv(gl.cdiv(M, BLOCK_M) * gl.cdiv(N, BLOCK_N) - gl.program_id(0), gl.num_programs(0))
    # SOLUTION: a program computes `turns` tiles. Request STAGES − 1 steps ahead, and keep one wgmma running. Receive
    # exactly the steps that you request, or the kernel hangs. `out` takes half a tile at a time.
    steps = turns * DEPTH
    ring, outgoing = runtime.open_ring(x, weight, STAGES), runtime.buffer_for(out)
    for early in range(STAGES - 1):
        request_step(ring, early, steps, x, weight, M, N, DEPTH, BAND)

    for turn in range(turns):
        acc = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, PRODUCT)
        for step in range(turn * DEPTH, (turn + 1) * DEPTH):
            a, b = runtime.receive(ring, step)
            started = warpgroup_mma(a, b.permute([1, 0]), acc, is_async=True)
            # This matmul keeps running, but the previous one has freed its stage.
            acc = warpgroup_mma_wait(1, deps=[started])
            request_step(ring, step + STAGES - 1, steps, x, weight, M, N, DEPTH, BAND)
        acc = warpgroup_mma_wait(0, deps=[acc])

        top, left = corner(turn, M, N, BLOCK_M, BLOCK_N, BAND)
        i, j = runtime.indices(BLOCK_M, HALF, HALF_PRODUCT)
        halves = gl.split(acc.reshape(BLOCK_M, 2, HALF).permute(0, 2, 1))
        for half in gl.static_range(2):
            y = gl.convert_layout(halves[half], HALF_PRODUCT, assert_trivial=True)  # no element changes thread
            y = finish(y, top + i, left + half * HALF + j, bias_ptr, residual_ptr, M, N, scale)
            runtime.send(out, [top, left + half * HALF], outgoing, y)

    runtime.close_ring(ring)
    tma.store_wait(0)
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
    out = x.new_empty(M, N, dtype=out_dtype)
    residual = None if residual is None else residual.contiguous()
    hopper = M > FEW_ROWS and describable(rows, weight, out)
    tile = HOPPER_TILE if hopper else PORTABLE_TILE
    m, n, k = tile["BLOCK_M"], tile["BLOCK_N"], tile["BLOCK_K"]
    down, across = triton.cdiv(M, m), triton.cdiv(N, n)
    if hopper:
        hopper_linear_kernel[(min(down * across, card_of(x).processors),)](
            runtime.describe(rows, m, k), runtime.describe(weight, n, k), bias, residual,
            runtime.describe(out, m, n // 2), M, scale, N, K, **tile,
        )  # fmt: skip
    else:
        linear_kernel[(down, across)](
            rows, weight, bias, residual, out, rows.stride(0), weight.stride(0), M, N, K, scale, **tile
        )
    return out.view(*x.shape[:-1], N)
