"""Top-p sampling, with no sort: draw a token from the most likely tokens whose probabilities add up to `top_p`.

A token's weight is exp((logit − top) / temperature), where `top` is the row's largest logit. Imagine the weights laid
end to end, from the largest to the smallest, with the lower index first in a tie. The first token that reaches
top_p × the total is the last token that is kept. The first token that reaches draw × the kept weight is the answer.

Both questions ask which token reaches a goal, and bisection finds that token. Choose a threshold, and add up the
weights of the logits above it. The token is above the threshold only if that sum reaches the goal. Each pass reads the
row again, but a row of logits stays in the L2 cache.

A logit may be −inf. A row that holds NaN may give any index inside the row, but the kernel must still end.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import launcher, tiles


@triton.jit
def split_at(threshold, row_ptr, width, top, temperature, BLOCK: tl.constexpr):
    """The total weight of the logits above the threshold, the smallest of them, and the largest of the other logits."""
    # SOLUTION: loop over the row once. Keep three blocks of partial results, and reduce them after the loop.
    weight = tl.zeros([BLOCK], tl.float32)
    next_up = tl.full([BLOCK], float("inf"), tl.float32)
    next_down = tl.full([BLOCK], float("-inf"), tl.float32)
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(row_ptr + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
        weight += tl.where(x > threshold, tl.exp((x - top) / temperature), 0.0)
        next_up = tl.where((x > threshold) & (x < next_up), x, next_up)
        next_down = tl.where((x <= threshold) & (x > next_down), x, next_down)
    return tl.sum(weight), tl.min(next_up), tl.max(next_down)
    # END SOLUTION


@triton.jit
def first_to_reach(goal, low, row_ptr, width, top, temperature, BLOCK: tl.constexpr):
    """The first token whose end reaches the goal, and that end. The token's logit is known to be at least `low`."""
    # SOLUTION: bisect between `low` and `top` until one logit is left. Several tokens may have that logit, so loop over
    # the row once more, and count them in the order of their indices.
    goal = tl.maximum(goal, 0.5)  # the first token weighs 1, so it also gets a goal of 0
    high, above = top, 0.0  # `above` is the weight of the logits above `high`
    while low < high:
        middle = 0.5 * low + 0.5 * high
        middle = tl.where(middle < high, middle, low)  # no float lies between two neighbouring floats
        weight, next_up, next_down = split_at(middle, row_ptr, width, top, temperature, BLOCK)
        if weight >= goal:
            low = next_up
        else:
            high, above = next_down, weight

    each = tl.exp((high - top) / temperature)
    token, taken = 0, 0
    for start in range(0, width, BLOCK):
        columns = start + tl.arange(0, BLOCK)
        x = tl.load(row_ptr + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
        tied = (x == high) & (columns < width)
        earlier = taken + tl.cumsum(tied.to(tl.int32)) - 1
        needed = tied & (above + earlier * each < goal)
        token = tl.maximum(token, tl.max(tl.where(needed, columns, 0)))
        taken += tl.sum(needed.to(tl.int32))
    return token, above + taken * each
    # END SOLUTION


@triton.jit
def sample_top_p_kernel(logits_ptr, draws_ptr, out_ptr, row_stride, width, temperature, top_p, BLOCK: tl.constexpr):
    # SOLUTION: one program owns one row. Find the largest logit and the total weight, and then search twice. You may
    # change or remove the two helpers above.
    row = tl.program_id(0).to(tl.int64)
    row_ptr = logits_ptr + row * row_stride
    _, _, top = split_at(float("inf"), row_ptr, width, 0.0, temperature, BLOCK)
    kept, low, _ = split_at(float("-inf"), row_ptr, width, top, temperature, BLOCK)
    if top_p < 1:
        last, kept = first_to_reach(top_p * kept, low, row_ptr, width, top, temperature, BLOCK)
        low = tl.load(row_ptr + last).to(tl.float32)
    token, _ = first_to_reach(tl.load(draws_ptr + row) * kept, low, row_ptr, width, top, temperature, BLOCK)
    tl.store(out_ptr + row, token)
    # END SOLUTION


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
