"""The largest fp8 products on Hopper GPUs, in Gluon, with warp specialisation: each group of warps has its own job.

One warp only asks the copy engine for blocks. Two groups of four warps each multiply 64 rows of a tile. No barrier
joins the two groups, so one group uses the tensor cores while the other scales its product. In `matmul_fp8.py` all the
warps move in step, and the tensor cores wait.

A dense product is a grouped product with one expert. Only a GPU can run this kernel.
"""

import torch
import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, mbarrier, warpgroup_mma

from hw_kernels.cards import card_of
from hw_kernels.gluon import runtime
from hw_kernels.launch import describable, rows_per_scale
from hw_kernels.tuned.common.scales import DEPTH, scales_of

ROWS, COLUMNS, STAGES = gl.constexpr(64), gl.constexpr(128), gl.constexpr(4)  # a tile is 2 × 2 such blocks
BAND = gl.constexpr(16)  # as in `locate`


@gluon.jit
def expert_rows(groups, EXPERTS: gl.constexpr):
    """Each expert's number, its first row, and how many rows it has."""
    starts_ptr, counts_ptr = groups
    e = gl.arange(0, triton.next_power_of_2(EXPERTS), gl.BlockedLayout([1], [32], [gl.num_warps()], [0]))
    starts = gl.load(starts_ptr + e, mask=e < EXPERTS, other=0).to(gl.int32)
    return e, starts, gl.load(counts_ptr + e, mask=e < EXPERTS, other=0).to(gl.int32)


@gluon.jit
def add(a, b):
    return a + b


@gluon.jit
def find_tile(tile, experts, ACROSS: gl.constexpr):
    """A tile's expert, its first row and column, and the end of the expert's rows."""
    e, starts, counts = experts
    down = gl.cdiv(counts, 2 * ROWS)
    ends = gl.associative_scan(down * ACROSS, 0, add)
    mine = (ends - down * ACROSS <= tile) & (tile < ends)
    expert, start, count = gl.sum(e * mine, 0), gl.sum(starts * mine, 0), gl.sum(counts * mine, 0)
    own = tile - gl.sum((ends - down * ACROSS) * mine, 0)
    band, within = own // (BAND * ACROSS), own % (BAND * ACROSS)
    height = gl.minimum(gl.cdiv(count, 2 * ROWS) - BAND * band, BAND)
    return expert, start + (BAND * band + within % height) * 2 * ROWS, within // height * 2 * COLUMNS, start + count


@gluon.jit
def feed(ring, x, weight, groups, EXPERTS: gl.constexpr, N: gl.constexpr, STEPS: gl.constexpr, ACROSS: gl.constexpr):
    x_blocks, w_blocks, full, empty = ring
    experts, turn = expert_rows(groups, EXPERTS), 0
    for tile in range(gl.program_id(0), gl.sum(gl.cdiv(experts[2], 2 * ROWS), 0) * ACROSS, gl.num_programs(0)):
        expert, m, n, _ = find_tile(tile, experts, ACROSS)
        for step in range(STEPS):
            stage = turn % STAGES
            mbarrier.wait(empty.index(stage), phase=(turn // STAGES & 1) ^ 1)  # on the first lap, this does not wait
            landed = full.index(stage)
            mbarrier.expect(landed, 2 * (ROWS + COLUMNS) * DEPTH)
            for half in gl.static_range(2):
                block, w_row = 2 * stage + half, expert * N + n + half * COLUMNS
                runtime.start_load(x, [m + half * ROWS, step * DEPTH], landed, x_blocks.index(block))
                runtime.start_load(weight, [w_row, step * DEPTH], landed, w_blocks.index(block))
            turn += 1


@gluon.jit
def add_now(total, product, factor):
    """total + product · factor. The compiler may not move this instruction, because it is marked as not pure."""
    fma: gl.constexpr = "fma.rn.f32 $0, $1, $2, $3;"
    return gl.inline_asm_elementwise(fma, "=r,r,r,r", [product, factor, total], gl.float32, is_pure=False, pack=1)


@gluon.jit
def load_three(ptrs, step):
    return gl.load(ptrs[0] + step), gl.load(ptrs[1] + step), gl.load(ptrs[2] + step)


@gluon.jit
def store_block(y, top, left, end, residual_ptr, out_ptr, N: gl.constexpr):
    """The tensor cores leave two neighbouring elements in each thread. A quick store needs eight."""
    if residual_ptr is not None:
        LAYOUT: gl.constexpr = y.type.layout
        i, j = runtime.indices(ROWS, COLUMNS, LAYOUT)
        y += gl.load(residual_ptr + (top + i).to(gl.int64) * N + left + j, mask=(top + i < end) & (left + j < N))
    WIDE: gl.constexpr = runtime.coalesced(COLUMNS, out_ptr.dtype.element_ty, 4)
    i, j = runtime.indices(ROWS, COLUMNS, WIDE)
    y = gl.convert_layout(y.to(out_ptr.dtype.element_ty), WIDE)
    gl.store(out_ptr + (top + i).to(gl.int64) * N + left + j, y, mask=(top + i < end) & (left + j < N))


@gluon.jit
def multiply(
    ring, x_scales, w_scales, residual_ptr, out_ptr, groups, scale, PART: gl.constexpr,
    EXPERTS: gl.constexpr, N: gl.constexpr, STEPS: gl.constexpr, ACROSS: gl.constexpr,
):  # fmt: skip
    LAYOUT: gl.constexpr = gl.NVMMADistributedLayout([3, 0], [4, 1], instr_shape=[16, COLUMNS, 32])
    x_blocks, w_blocks, full, empty = ring
    experts, turn = expert_rows(groups, EXPERTS), 0
    for tile in range(gl.program_id(0), gl.sum(gl.cdiv(experts[2], 2 * ROWS), 0) * ACROSS, gl.num_programs(0)):
        expert, top, n, end = find_tile(tile, experts, ACROSS)
        m = top + PART * ROWS + gl.arange(0, ROWS, gl.SliceLayout(1, LAYOUT))
        x_rows = (gl.minimum(m, end - 1) >> x_scales[3]) * x_scales[2]
        w_left = expert * w_scales[1] + (n >> w_scales[3]) * w_scales[2]
        w_right = expert * w_scales[1] + (gl.minimum(n + COLUMNS, N - 1) >> w_scales[3]) * w_scales[2]
        zeros = gl.zeros([ROWS, COLUMNS], gl.float32, LAYOUT)
        left, right = zeros, zeros
        scale_ptrs = x_scales[0] + x_rows, w_scales[0] + w_left, w_scales[0] + w_right
        x_scale, left_scale, right_scale = load_three(scale_ptrs, 0)
        for step in range(STEPS):
            stage, left_factor, right_factor = turn % STAGES, x_scale * left_scale, x_scale * right_scale
            x_scale, left_scale, right_scale = load_three(scale_ptrs, gl.minimum(step + 1, STEPS - 1))
            mbarrier.wait(full.index(stage), phase=turn // STAGES & 1)
            rows = x_blocks.index(2 * stage + PART)
            product = warpgroup_mma(rows, w_blocks.index(2 * stage).permute([1, 0]), zeros, use_acc=False)
            left = add_now(left, product, left_factor[:, None])
            # This wait is over at once. It stops the assembler from overlapping the two products, which would spill.
            mbarrier.wait(full.index(stage), phase=turn // STAGES & 1)
            product = warpgroup_mma(rows, w_blocks.index(2 * stage + 1).permute([1, 0]), zeros, use_acc=False)
            mbarrier.arrive(empty.index(stage), count=1)
            right += product * right_factor[:, None]
            turn += 1

        store_block(left * scale, top + PART * ROWS, n, end, residual_ptr, out_ptr, N)
        store_block(right * scale, top + PART * ROWS, n + COLUMNS, end, residual_ptr, out_ptr, N)


@gluon.jit
def large_fp8_kernel(
    x, x_scales, weight, w_scales, residual_ptr, out_ptr, groups, scale,
    EXPERTS: gl.constexpr, N: gl.constexpr, STEPS: gl.constexpr, ACROSS: gl.constexpr,
):  # fmt: skip
    x_blocks = gl.allocate_shared_memory(x.dtype, [2 * STAGES, ROWS, DEPTH], x.layout)
    w_blocks = gl.allocate_shared_memory(weight.dtype, [2 * STAGES, COLUMNS, DEPTH], weight.layout)
    full = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    empty = gl.allocate_shared_memory(gl.int64, [STAGES, 1], mbarrier.MBarrierLayout())
    for stage in gl.static_range(STAGES):
        mbarrier.init(full.index(stage), count=1)
        mbarrier.init(empty.index(stage), count=2)
    fence_async_shared()
    ring = x_blocks, w_blocks, full, empty
    gl.warp_specialize(
        [
            (multiply, (ring, x_scales, w_scales, residual_ptr, out_ptr, groups, scale, 0, EXPERTS, N, STEPS, ACROSS)),
            (multiply, (ring, x_scales, w_scales, residual_ptr, out_ptr, groups, scale, 1, EXPERTS, N, STEPS, ACROSS)),
            (feed, (ring, x, weight, groups, EXPERTS, N, STEPS, ACROSS)),
        ],
        [4, 1],  # the warps of the second job and of the third
        [232, 40],  # and their registers
    )


def suits(x: Tensor, weight: Tensor, scales: Tensor, out_dtype: torch.dtype) -> bool:
    """A block of the weight must have one scale. The shared memory has room only for an output of 16 bits."""
    fits = weight.is_contiguous() and describable(x, weight) and rows_per_scale(weight, scales) >= COLUMNS.value
    return fits and out_dtype.itemsize == 2 and x.is_cuda


def large_fp8(
    x: Tensor,
    x_scales: Tensor,
    weight: Tensor,
    scales: Tensor,
    out: Tensor,
    groups: tuple[Tensor, Tensor] | None = None,
    residual: Tensor | None = None,
    scale: float = 1.0,
) -> None:
    """x [M, K], weight [N, K] or, with the starts and counts of `groups`, [experts, N, K] -> out [M, N]"""
    N, K = weight.shape[-2:]
    starts, counts = groups or torch.arange(0, 2 * len(x), len(x), dtype=torch.int32, device=x.device).split(1)
    large_fp8_kernel[(card_of(x).processors,)](
        runtime.describe(x, ROWS.value, DEPTH.value), scales_of(x, x_scales),
        runtime.describe(weight.view(-1, K), COLUMNS.value, DEPTH.value), scales_of(weight, scales),
        residual, out, (starts, counts), scale,
        EXPERTS=len(counts), N=N, STEPS=triton.cdiv(K, DEPTH.value),
        ACROSS=triton.cdiv(N, 2 * COLUMNS.value), num_warps=4, maxnreg=168,
    )  # fmt: skip
