"""The experts for many tokens: sort the slots by expert, so that each expert's weights are read only once.

The tokens are never copied to their sorted rows. The first grouped GEMM looks up each row's token instead.
"""

from functools import partial

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.grouped import grouped_matmul
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import load_row
from hw_kernels.tuned.common.progress import new_progress


@triton.jit(do_not_specialize=["total"])
def sort_kernel(
    experts_ptr, rows_ptr, tokens_ptr, starts_ptr, counts_ptr, progress_ptr, total,
    SLOTS: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A counting sort, which stores each slot's row and each row's token. One program owns one expert.

    Each lane numbers its own slots of that expert, so the lanes meet only once, between the two loops.
    """
    expert, lane = tl.program_id(0), tl.arange(0, BLOCK)
    wait_for_inputs(OVERLAP)
    lower, own = tl.zeros([BLOCK], tl.int32), tl.zeros([BLOCK], tl.int32)
    for first in range(0, total, BLOCK):
        choice = tl.load(experts_ptr + first + lane, mask=first + lane < total, other=expert + 1)
        lower += (choice < expert).to(tl.int32)
        own += (choice == expert).to(tl.int32)
    start = tl.sum(lower)
    tl.store(starts_ptr + expert, start)
    tl.store(counts_ptr + expert, tl.sum(own))
    if progress_ptr is not None:
        tl.store(progress_ptr + expert, 0)

    row = start + tl.cumsum(own) - own
    for first in range(0, total, BLOCK):
        slot = first + lane
        mine = tl.load(experts_ptr + slot, mask=slot < total, other=-1) == expert
        tl.store(rows_ptr + slot, row, mask=mine)
        tl.store(tokens_ptr + row, slot // SLOTS, mask=mine)
        row += mine.to(tl.int32)


@triton.jit
def add_up_kernel(
    x_ptr, y_ptr, rows_ptr, shares_ptr, out_ptr, x_stride,
    SLOTS: tl.constexpr, WIDTH: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """`moe_reduce` with its loop unrolled, so that the loads of all the slots are in flight together."""
    token, columns = tl.program_id(0).to(tl.int64), tl.program_id(1) * BLOCK + tl.arange(0, BLOCK)
    acc = load_row(x_ptr + token * x_stride, columns, WIDTH)
    rows, shares = (), ()  # type: tuple, tuple
    for slot in tl.static_range(SLOTS):
        place = token * SLOTS + slot
        rows += (place if rows_ptr is None else tl.load(rows_ptr + place).to(tl.int64),)
        shares += (tl.load(shares_ptr + place),)
    wait_for_inputs(OVERLAP)  # the previous launch wrote only y
    for slot in tl.static_range(SLOTS):
        acc += shares[slot] * load_row(y_ptr + rows[slot] * WIDTH, columns, WIDTH)
    tl.store(out_ptr + token * WIDTH + columns, acc, mask=columns < WIDTH)


def mix_sorted(
    x: Tensor,
    normed: Tensor,
    shares: Tensor,
    experts: Tensor,
    gate_up: Tensor,
    down: Tensor,
    gate_up_scales: Tensor | None,
    down_scales: Tensor | None,
) -> Tensor:
    """x and normed [tokens, width], shares and experts [tokens, slots] -> x plus the experts' results"""
    total, slots = experts.numel(), experts.shape[1]
    rows, tokens, starts, counts = (
        experts.new_empty(length, dtype=torch.int32) for length in (total, total, len(down), len(down))
    )
    progress, tile = new_progress(x, len(down)), tables.sort_tile(len(x))
    sort_kernel[(len(down),)](
        experts, rows, tokens, starts, counts, progress, total,
        SLOTS=slots, num_warps=tile.warps, **tiles(x, BLOCK=(total, tile.n)), **overlap(x),
    )  # fmt: skip
    by_expert = partial(grouped_matmul, starts=starts, counts=counts, progress=progress)
    hidden = by_expert(normed, gate_up, activation="swiglu", scales=gate_up_scales, sources=tokens)
    return add_up(x, by_expert(hidden, down, activation="none", scales=down_scales), shares, rows)


def add_up(x: Tensor, y: Tensor, shares: Tensor, rows: Tensor | None = None) -> Tensor:
    """x plus each slot's share of its row of y. Without `rows`, y is in the order of the slots."""
    slots, width = shares.shape[1], x.shape[1]
    out, block = x.new_empty(x.shape), tiles(x, BLOCK=(width, 1024))
    # Without `maxnreg`, the assembler saves registers by waiting for some of the loads before it starts the others.
    add_up_kernel[(len(x), triton.cdiv(width, block["BLOCK"]))](
        x, y, rows, shares, out, x.stride(0), SLOTS=slots, WIDTH=width, maxnreg=128, **block, **overlap(x)
    )
    return out
