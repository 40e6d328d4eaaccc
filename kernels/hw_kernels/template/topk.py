"""Stable top-k: find the indices of each row's k best scores, best first. The lower index wins a tie.

k is small, so k rounds of argmax cost less than a sort. It is tempting to remove each winner by setting its score to
−inf. But experts that may not be chosen already have the score −inf. When only those experts are left, an earlier
winner would tie with them and win again. So a mask records which experts have not been chosen yet.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check topk`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit
def topk_kernel(scores_ptr, out_ptr, row_stride, experts, k, BLOCK: tl.constexpr):
    # TODO: one program owns one row, which fits in a block. Each round stores one index. No index may be stored twice,
    # whatever the scores are.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def topk(scores: Tensor, k: int) -> Tensor:
    """fp32 scores [tokens, experts] -> int64 [tokens, k]"""
    tokens, experts = scores.shape
    if k > experts:
        raise ValueError(f"topk cannot choose {k} of {experts} scores")
    out = scores.new_empty(tokens, k, dtype=torch.int64)
    # Within one warp, a reduction needs no shared memory and no barrier.
    topk_kernel[(tokens,)](scores, out, scores.stride(0), experts, k, BLOCK=block_for(experts), num_warps=1)
    return out
