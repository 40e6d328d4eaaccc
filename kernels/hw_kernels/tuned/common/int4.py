"""Weights in four bits: a word is one run of eight weights, and four words share a scale."""

import triton
import triton.language as tl

from scratch_reference import int4

GROUP, PER_WORD = tl.constexpr(int4.GROUP), tl.constexpr(int4.PER_WORD)


@triton.jit
def load_flat(ptrs, mask):
    """A flat load gives neighbouring threads neighbouring elements of a row, even where the compiler sees no order."""
    flat = tl.load(tl.max_contiguous(ptrs.ravel(), 1), mask=tl.broadcast_to(mask, ptrs.shape).ravel(), other=0)
    return flat.reshape(ptrs.shape)


@triton.jit
def load_words(row_ptrs, scale_row_ptrs, start, K: tl.constexpr, BLOCK_K: tl.constexpr):
    """For `dot_each_word`: the words [rows, BLOCK_K / 8] from column `start` on, and the scale of each word."""
    k = start + PER_WORD * tl.arange(0, BLOCK_K // PER_WORD)[None, :]
    return load_flat(row_ptrs[:, None] + k // PER_WORD, k < K), load_flat(scale_row_ptrs[:, None] + k // GROUP, k < K)


@triton.jit
def lowest(words):
    """Four bits in the mantissa of 2²³ give 2²³ plus their value. That is quicker than a conversion to a float."""
    return (words & 15 | 0x4B000000).to(tl.float32, bitcast=True) - (2.0**23 + 8)


@triton.jit
def every_other(words):
    """Integers 0, 2, 4 and 6 of each word. `tl.interleave` keeps them in the word's thread; a new axis would not."""
    zero_and_four = tl.interleave(lowest(words), lowest(words >> 16))
    return tl.interleave(zero_and_four, tl.interleave(lowest(words >> 8), lowest(words >> 24)))


@triton.jit
def load_numbers(row_ptrs, scale_row_ptrs, start, K: tl.constexpr, BLOCK_K: tl.constexpr):
    """For `tl.dot`: the numbers [rows, BLOCK_K] from column `start` on."""
    ROWS: tl.constexpr = row_ptrs.shape[0]
    GROUPS: tl.constexpr = (BLOCK_K + GROUP - 1) // GROUP
    word = tl.multiple_of(start // PER_WORD, BLOCK_K // PER_WORD) + tl.arange(0, BLOCK_K // PER_WORD)
    group = start // GROUP + tl.arange(0, GROUPS)
    words = tl.load(row_ptrs[:, None] + word, mask=word[None, :] < (K + PER_WORD - 1) // PER_WORD, other=0)
    scales = load_flat(scale_row_ptrs[:, None] + group, group[None, :] < tl.cdiv(K, GROUP))
    integers = tl.interleave(every_other(words), every_other(words >> 4))
    numbers = integers.reshape(ROWS, GROUPS, BLOCK_K // GROUPS).to(scales.dtype) * scales[:, :, None]
    return numbers.reshape(ROWS, BLOCK_K)


@triton.jit
def dot_each_word(words, x):
    """words [rows, runs], fp32 x [1, runs, 8] -> each word's eight integers times their elements of x, added up.

    Unpacking would take longer than reading the weights. But four bits that are only masked, and then read as a float,
    are already a subnormal number: their value times a tiny power of two. x is scaled to undo that power, once for all
    the rows. So each weight costs one AND and one multiply-add.
    """
    place = tl.arange(0, PER_WORD)[None, None, :]
    halves, shift = tl.where(place < 4, words[:, :, None], words[:, :, None] >> 16), 4 * (place % 4)
    tiny = (halves & 15 << shift).to(tl.float32, bitcast=True)  # the value × 2^(shift − 149)
    stretch = (127 + 80 - shift << 23).to(tl.float32, bitcast=True)  # 2^(80 − shift)
    return tl.sum(tiny * (x * stretch), axis=2) * 2.0**69 - 8 * tl.sum(x, axis=2)
