"""Top-p sampling, with no sort: draw a token from the most likely tokens whose probabilities add up to `top_p`.

A token's weight is exp((logit − top) / temperature), where `top` is the row's largest logit. Imagine the weights laid
end to end, from the largest to the smallest, with the lower index first in a tie. The first token that reaches
top_p × the total is the last token that is kept. The first token that reaches draw × the kept weight is the answer.

Both questions ask which token reaches a goal, and bisection finds that token. Choose a threshold, and add up the
weights of the logits above it. The token is above the threshold only if that sum reaches the goal. Each pass reads the
row again, but a row of logits stays in the L2 cache.

A logit may be −inf. A row that holds NaN may give any index inside the row, but the kernel must still end.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check sample_top_p`. If you are stuck, add --hint or --debug.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def split_at(threshold, row_ptr, width, top, temperature, BLOCK: tl.constexpr):
    """The total weight of the logits above the threshold, the smallest of them, and the largest of the other logits."""
    # TODO: loop over the row once. Keep three blocks of partial results, and reduce them after the loop.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def first_to_reach(goal, low, row_ptr, width, top, temperature, BLOCK: tl.constexpr):
    """The first token whose end reaches the goal, and that end. The token's logit is known to be at least `low`."""
    # TODO: bisect between `low` and `top` until one logit is left. Several tokens may have that logit, so loop over the
    # row once more, and count them in the order of their indices.
    raise NotImplementedError("TODO: put your code in place of this line")


@triton.jit
def sample_top_p_kernel(logits_ptr, draws_ptr, out_ptr, row_stride, width, temperature, top_p, BLOCK: tl.constexpr):
    # TODO: one program owns one row. Find the largest logit and the total weight, and then search twice. You may change
    # or remove the two helpers above.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def sample_top_p(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """logits [batch, vocabulary], fp32 draws [batch] in [0, 1) -> int64 [batch]"""
    batch, width = logits.shape
    out = logits.new_empty(batch, dtype=torch.int64)
    sample_top_p_kernel[(batch,)](
        logits, draws, out, logits.stride(0), width, float(temperature), float(top_p),
        num_warps=32, **tiles(logits, BLOCK=(width, 8192)),  # one program reads a whole row, so give it many threads
    )  # fmt: skip
    return out
