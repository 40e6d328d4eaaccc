"""MLA decode for many sequences on Hopper GPUs, in Gluon. The copy engine loads one page while the previous is in use.

A wgmma needs 64 rows, and a program has only 16 heads. So both products are transposed: the rows of the scores are a
page's keys, and the rows of the output are the latent's channels. The tensor cores read both operands from shared
memory, so a page never passes through the registers.

Only a GPU can run this kernel. `mla_split_kernel` does the same job for any card and any shape.
"""

import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.hopper import fence_async_shared, warpgroup_mma

from hw_kernels.gluon import runtime
from hw_kernels.launch import describable
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E
from hw_kernels.tuned.common.splits import new_splits

PAGE, LATENT, ROTARY = gl.constexpr(64), gl.constexpr(512), gl.constexpr(64)  # as in every DeepSeek model
BLOCK_H, STAGES = gl.constexpr(16), gl.constexpr(2)  # a page takes 72 KB, so a third stage does not fit


@gluon.jit
def request_page(ring, step, cache, table_ptr, length, SPLITS: gl.constexpr):
    """The last page is not full, and its other rows may hold anything. So its block starts before row 0 of the page.

    The rows before row 0 arrive as zeros, and cost no bandwidth.
    """
    column = gl.program_id(1) + step * SPLITS
    wanted = column * PAGE < length
    page = gl.load(table_ptr + column, mask=wanted, other=0).to(gl.int32)
    row = gl.minimum(length - (column + 1) * PAGE, 0)
    runtime.request(ring, step, cache[0], [page, row, 0], cache[1], [page, row, LATENT], wanted)


@gluon.jit
def in_shared_memory(x):
    block = gl.allocate_shared_memory(x.dtype, x.shape, gl.NVMMASharedLayout.get_default_for(x.shape, x.dtype), x)
    fence_async_shared()  # without the fence, the tensor cores may not see what the threads have written
    runtime.sync_threads()
    return block


@gluon.jit
def mla_pages_kernel(
    q_ptr, latents, rotaries, table_ptr, lengths_ptr, parts_ptr, lse_ptr,
    q_strides, table_stride, lengths_stride, scale,
    HEADS: gl.constexpr, APPENDED: gl.constexpr, SPLITS: gl.constexpr, OVERLAP: gl.constexpr,
):  # fmt: skip
    LAYOUT: gl.constexpr = runtime.warpgroup_product(BLOCK_H, 4)
    first_head, split, sequence = gl.program_id(0) * BLOCK_H, gl.program_id(1), gl.program_id(2).to(gl.int64)
    q_ptr += sequence * q_strides[0]
    table_ptr += sequence * table_stride
    ring = runtime.open_ring(latents, rotaries, STAGES)

    # If the previous launch is known to append just one row, the pages before that row can be loaded before the wait.
    if not APPENDED:
        wait_for_inputs(OVERLAP)
    length = gl.load(lengths_ptr + sequence * lengths_stride).to(gl.int32) + APPENDED
    steps = gl.cdiv(gl.cdiv(length, PAGE) - split, SPLITS)
    if steps <= STAGES:
        wait_for_inputs(OVERLAP)
    for early in gl.static_range(STAGES):
        request_page(ring, early, (latents, rotaries), table_ptr, length, SPLITS)
    wait_for_inputs(OVERLAP)
    q_latent = runtime.load_tile(q_ptr, q_strides[2], first_head, 0, HEADS, LATENT, BLOCK_H, LATENT)
    q_rotary = runtime.load_tile(q_ptr + LATENT, q_strides[2], first_head, 0, HEADS, ROTARY, BLOCK_H, ROTARY)
    q_latent, q_rotary = in_shared_memory(q_latent).permute([1, 0]), in_shared_memory(q_rotary).permute([1, 0])

    key, _ = runtime.indices(PAGE, BLOCK_H, LAYOUT)
    top = gl.full([BLOCK_H], -1e30, gl.float32, gl.SliceLayout(0, LAYOUT))
    zeros = gl.zeros([PAGE, BLOCK_H], gl.float32, LAYOUT)
    totals, acc = zeros, gl.zeros([LATENT, BLOCK_H], gl.float32, LAYOUT)  # the warps add up `totals` only at the end
    for step in range(steps):
        latent, rotary = runtime.receive(ring, step)
        latent, rotary = latent.reshape([PAGE, LATENT]), rotary.reshape([PAGE, ROTARY])
        scores = warpgroup_mma(rotary, q_rotary, warpgroup_mma(latent, q_latent, zeros, use_acc=False))
        missing = (split + step * SPLITS + 1) * PAGE - length
        scores = gl.where(key >= missing, scores * (scale * LOG2_E), float("-inf"))
        new_top = gl.maximum(top, gl.max(scores, axis=0))
        shrink, p = gl.exp2(top - new_top)[None, :], gl.exp2(scores - new_top[None, :])
        top, totals = new_top, totals * shrink + p
        acc = warpgroup_mma(latent.permute([1, 0]), in_shared_memory(p.to(latents.dtype)), acc * shrink)
        request_page(ring, step + STAGES, (latents, rotaries), table_ptr, length, SPLITS)
    runtime.close_ring(ring)

    total = gl.sum(totals, axis=0)
    out = acc * (1 / gl.where(total == 0, 1.0, total))[None, :]
    lse = gl.where(total == 0, float("inf"), (top + gl.log2(total)) / LOG2_E)
    WIDE: gl.constexpr = runtime.coalesced(LATENT, latents.dtype, 4)
    head, c = runtime.indices(BLOCK_H, LATENT, WIDE)
    row, present = (sequence * HEADS + first_head + head) * SPLITS + split, first_head + head < HEADS
    gl.store(parts_ptr + row * LATENT + c, gl.convert_layout(out.to(latents.dtype).permute(1, 0), WIDE), mask=present)
    gl.store(lse_ptr + row, gl.convert_layout(lse, gl.SliceLayout(1, WIDE))[:, None], mask=present)


def suits(q: Tensor, cache: Tensor, latent: int) -> bool:
    """For one query in each sequence, and a cache of DeepSeek's shape."""
    shapes = q.shape[1] == 1 and (*cache.shape[1:], latent) == (PAGE.value, (LATENT + ROTARY).value, LATENT.value)
    return shapes and describable(cache) and cache.is_cuda


def mla_pages(
    q: Tensor, cache: Tensor, block_table: Tensor, lengths: Tensor, scale: float, appended: int
) -> tuple[Tensor, Tensor]:
    """The arguments and the results are those of `mla_splits`."""
    batch, _, heads, _ = q.shape
    head_tiles = triton.cdiv(heads, BLOCK_H.value)
    splits = tables.mla_page_splits(q, batch * head_tiles, block_table.shape[1])
    parts, lse = new_splits(q, splits, LATENT.value)
    mla_pages_kernel[(head_tiles, splits, batch)](
        q, runtime.describe(cache, 1, PAGE.value, LATENT.value), runtime.describe(cache, 1, PAGE.value, ROTARY.value),
        block_table, lengths, parts, lse, q.stride(), block_table.stride(0), lengths.stride(0), scale,
        HEADS=heads, APPENDED=appended, SPLITS=splits, num_warps=4, **overlap(q),
    )  # fmt: skip
    return parts, lse
