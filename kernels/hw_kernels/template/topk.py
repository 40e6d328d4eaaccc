"""Stable top-k: where each row's k best scores are, the best first. The lower index wins a tie.

k is small, so k rounds of argmax cost less than a sort. It is tempting to retire each winner by setting its score to
−inf. But closed experts already score −inf, and once only those are left, an old winner would tie with them and win
again. So a mask remembers who is still in the running.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check topk`; --hint and --debug help.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit
def topk_kernel(scores_ptr, out_ptr, row_stride, experts, k, BLOCK: tl.constexpr):
    # TODO: one program owns one row, which fits in a block. Each round stores one index, and no index may come twice,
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
