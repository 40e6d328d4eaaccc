"""Split attention: divide the keys among programs, and merge the programs' results.

One token has too few queries to fill a card. So each split attends to its own keys, and stores its output and its
log-sum-exp. The final answer is the average of the splits' outputs, weighted by the softmax of their log-sum-exps.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap, wait_for_inputs
from hw_kernels.tuned.common.pieces import LOG2_E


def new_splits(q: Tensor, splits: int, width: int) -> tuple[Tensor, Tensor]:
    """For q [..., D], room for the outputs [..., splits, width] and the log-sum-exps [..., splits]."""
    return q.new_empty(*q.shape[:-1], splits, width), q.new_empty(*q.shape[:-1], splits, dtype=torch.float32)


@triton.jit
def store_split(parts_ptr, lse_ptr, query, present, split, top, total, acc, SPLITS: tl.constexpr, WIDTH: tl.constexpr):
    """Finish an online softmax for the queries numbered `query`. A query that saw no key gets zeros and +inf."""
    row, d = query * SPLITS + split, tl.arange(0, acc.shape[1])[None, :]
    out = acc / tl.where(total == 0, 1.0, total)[:, None]
    tl.store(parts_ptr + row[:, None] * WIDTH + d, out, mask=present[:, None] & (d < WIDTH))
    tl.store(lse_ptr + row, tl.where(total == 0, float("inf"), (top + tl.log2(total)) / LOG2_E), mask=present)


@triton.jit
def load_merged(parts_ptr, lse_ptr, query, d, SPLITS: tl.constexpr, WIDTH: tl.constexpr):
    """Channels d [1, BLOCK] of one query's output over all its keys, and its log-sum-exp."""
    split = tl.arange(0, triton.next_power_of_2(SPLITS))[:, None]
    row = query * SPLITS + split
    lse = tl.load(lse_ptr + row, mask=split < SPLITS, other=float("inf"))
    parts = tl.load(parts_ptr + row * WIDTH + d, mask=(split < SPLITS) & (d < WIDTH), other=0.0)
    lse = tl.where(lse == float("inf"), float("-inf"), lse)  # a split without keys gets a weight of zero
    top = tl.maximum(tl.max(lse), -1e30)
    share = tl.exp(lse - top)
    total = tl.sum(share)
    out = tl.sum(parts * share, axis=0, keep_dims=True) / tl.where(total == 0, 1.0, total)
    return out, tl.where(total == 0, float("inf"), top + tl.log(total))


@triton.jit
def merge_kernel(
    parts_ptr, part_lse_ptr, out_ptr, lse_ptr,
    SPLITS: tl.constexpr, WIDTH: tl.constexpr, BLOCK_D: tl.constexpr, MAKE_WAY: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    query = tl.program_id(0).to(tl.int64)
    d = tl.program_id(1) * BLOCK_D + tl.arange(0, BLOCK_D)[None, :]
    if MAKE_WAY:
        make_way_and_wait(OVERLAP)
    else:
        wait_for_inputs(OVERLAP)
    out, lse = load_merged(parts_ptr, part_lse_ptr, query, d, SPLITS, WIDTH)
    tl.store(out_ptr + query * WIDTH + d, out, mask=d < WIDTH)
    tl.store(lse_ptr + query, lse, mask=tl.program_id(1) == 0)


def merge(parts: Tensor, part_lse: Tensor, make_way: bool = True) -> tuple[Tensor, Tensor]:
    """parts [..., splits, width], part_lse [..., splits] -> [..., width], [...]

    With `make_way`, the next kernel starts early. That helps a decode step, but slows the attention of a short chunk.
    """
    *queries, splits, width = parts.shape
    if splits == 1:
        return parts.squeeze(-2), part_lse.squeeze(-1)
    out, lse = parts.new_empty(*queries, width), part_lse.new_empty(queries)
    block_d = min(block_for(width), 4096 // triton.next_power_of_2(splits))
    merge_kernel[(lse.numel(), triton.cdiv(width, block_d))](
        parts, part_lse, out, lse,
        SPLITS=splits, WIDTH=width, BLOCK_D=block_d, MAKE_WAY=make_way,
        num_warps=tables.merge_warps(width), **overlap(parts),
    )  # fmt: skip
    return out, lse
