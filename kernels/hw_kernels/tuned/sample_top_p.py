"""Top-p sampling by radix selection, so that many programs can share one row of logits.

A token's key says how far its logit lies below the largest. The key has three digits. One launch adds up the tokens'
weights by their first digit, and that histogram shows the first digit of the token that reaches a goal. The next launch
does the same for the second digit, among the tokens that have this first digit. As in `example`, there are two
searches: one for the last token that is kept, and one for the token that is drawn.

The weights are integers, so that atomic additions give the same sum in any order.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.example.sample_top_p import sample_top_p as by_bisection
from hw_kernels.launch import block_for, launcher, tiles
from hw_kernels.tuned.argmax import best_of_blocks
from hw_kernels.tuned.common.overlap import overlap, wait_for_inputs

MANY_ROWS = 64  # so many rows fill the card even with one program for each row, as in `example`
BITS = tl.constexpr(10)  # in a digit
BINS = tl.constexpr(1 << BITS.value)
KEY_STEP = tl.constexpr(2.0**-25)  # finer than the rounding of a probability in fp32; the last key weighs nothing


@triton.jit
def weight_of(key):
    return (tl.exp(key.to(tl.float32) * -KEY_STEP) * 2.0**40).to(tl.int64)


@triton.jit
def share_of(total, share):
    return tl.maximum((total.to(tl.float64) * share).to(tl.int64), 1)


@triton.jit
def next_digit(key, before, goal, histogram_ptr):
    """Append a digit to the key that reaches the goal. `before` is the weight of all the smaller keys."""
    bins = tl.arange(0, BINS)
    sums = tl.load(histogram_ptr + bins)
    short = (before + tl.cumsum(sums) < goal) & (bins < BINS - 1)
    return key * BINS + tl.sum(short.to(tl.int32)), before + tl.sum(tl.where(short, sums, 0))


@triton.jit
def place_among_ties(key, before, goal):
    """Of the tokens with this key, which one reaches the goal, counted from 1."""
    return tl.cdiv(goal - before, tl.maximum(weight_of(key), 1))


@triton.jit
def advance(notes_ptr, sums_ptr, draw_ptr, top_p, PASS: tl.constexpr, CUT: tl.constexpr):
    """Take the search one digit further than the previous pass did. Both searches start with histogram 0."""
    zero = tl.zeros([], tl.int64)
    if PASS == 1 or (PASS == 3 and not CUT):
        key, before, goal = zero, zero, share_of(tl.sum(tl.load(sums_ptr + tl.arange(0, BINS))), top_p)
    else:
        key, before, goal = tl.load(notes_ptr - 3), tl.load(notes_ptr - 2), tl.load(notes_ptr - 1)
    if PASS < 6 and (CUT or PASS > 3):
        key, before = next_digit(key, before, goal, sums_ptr + (PASS - 1) * BINS)
    if PASS == 3:  # the kept weight is known, so the second search starts
        kept = before + place_among_ties(key, before, goal) * weight_of(key) if CUT else goal
        goal = share_of(kept, tl.load(draw_ptr))
        key, before = next_digit(zero, zero, goal, sums_ptr)
    if tl.program_id(1) == 0:  # every program finds the same values
        for index in tl.static_range(3):
            tl.store(notes_ptr + index, (key, before, goal)[index])
    return key, before, goal


@triton.jit
def select_kernel(
    logits_ptr, tops_ptr, draws_ptr, sums_ptr, notes_ptr, ties_ptr, out_ptr, row_stride, width, temperature, top_p,
    PASS: tl.constexpr, CUT: tl.constexpr, BLOCK: tl.constexpr, BLOCKS: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """Passes 0 to 4 fill the histograms. Pass 5 counts the tokens with the drawn key, and pass 6 chooses among them."""
    row, block, blocks = tl.program_id(0).to(tl.int64), tl.program_id(1), tl.num_programs(1)
    columns, others = block * BLOCK + tl.arange(0, BLOCK), tl.arange(0, BLOCKS)
    sums_ptr += row * 5 * BINS
    if PASS == 0:  # in a later pass the logits are ready, because an earlier pass has waited for them
        wait_for_inputs(OVERLAP)
    top = tl.max(tl.load(tops_ptr + row * blocks + others, mask=others < blocks, other=float("-inf")))
    x = tl.load(logits_ptr + row * row_stride + columns, mask=columns < width, other=float("-inf")).to(tl.float32)
    steps = (top - x) / temperature / KEY_STEP
    key = tl.where(steps < BINS * BINS * BINS, steps, BINS * BINS * BINS).to(tl.int32)  # NaN is not less than anything
    known = 0
    if PASS > 0:
        wait_for_inputs(OVERLAP)
        known, before, goal = advance(notes_ptr + (row * 7 + PASS) * 3, sums_ptr, draws_ptr + row, top_p, PASS, CUT)

    if PASS < 5:
        digits, weight = key >> BITS * (2 - PASS if PASS < 3 else 4 - PASS), weight_of(key)
        counts = (digits >> BITS == known) & (weight > 0)
        tl.atomic_add(sums_ptr + PASS * BINS + digits % BINS, weight, mask=counts, sem="relaxed")
    elif PASS == 5:
        tl.store(ties_ptr + row * blocks + block, tl.sum((key == known).to(tl.int32)))
    else:
        earlier = tl.sum(tl.load(ties_ptr + row * blocks + others, mask=others < block, other=0))
        is_drawn = earlier + tl.cumsum((key == known).to(tl.int32)) == place_among_ties(known, before, goal)
        tl.store(out_ptr + row + 0 * columns, columns, mask=(key == known) & is_drawn)


@launcher
def sample_top_p(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """logits [batch, vocabulary], fp32 draws [batch] in [0, 1) -> int64 [batch]"""
    batch, width = logits.shape
    if batch >= MANY_ROWS:
        return by_bisection(logits, draws, temperature, top_p)
    sums = logits.new_zeros(batch, 5, BINS.value, dtype=torch.int64)
    out = logits.new_zeros(batch, dtype=torch.int64)  # a row of NaN keeps this 0
    block = tiles(logits, BLOCK=(width, 1024 if batch <= 4 else 4096))["BLOCK"]
    tops, _ = best_of_blocks(logits, None, block)
    notes, ties = sums.new_empty(batch, 7, 3), torch.empty_like(tops, dtype=torch.int32)
    for number in range(7) if top_p < 1 else (0, 3, 4, 5, 6):
        select_kernel[tops.shape](
            logits, tops, draws, sums, notes, ties, out, logits.stride(0), width, float(temperature), float(top_p),
            PASS=number, CUT=top_p < 1, BLOCK=block, BLOCKS=block_for(tops.shape[1]), **overlap(logits),
        )  # fmt: skip
    return out
