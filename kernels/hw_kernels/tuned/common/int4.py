"""Weights in four bits: a word is one run of eight weights, and four words share a scale."""

import triton
import triton.language as tl

from scratch_reference import int4

GROUP, PER_WORD = tl.constexpr(int4.GROUP), tl.constexpr(int4.PER_WORD)


@triton.jit
def load_words(row_ptrs, scale_row_ptrs, start, K: tl.constexpr, BLOCK_K: tl.constexpr):
    """The words [rows, BLOCK_K / 8] from column `start` on, and the scale of each word."""
    word = start // PER_WORD + tl.arange(0, BLOCK_K // PER_WORD)[None, :]
    inside = word * PER_WORD < K
    words = tl.load(tl.max_contiguous(row_ptrs[:, None] + word, [1, 1]), mask=inside, other=0)
    return words, tl.load(scale_row_ptrs[:, None] + word // (GROUP // PER_WORD), mask=inside, other=0.0)


@triton.jit
def as_numbers(words, scales):
    """[rows, words] -> [rows, 8 × words], in the type of the scales.

    Four bits that are put into the mantissa of 2²³ give 2²³ plus their value. That is quicker than a conversion.
    """
    bits = (words[:, :, None] >> 4 * tl.arange(0, PER_WORD)[None, None, :]) & 15
    integers = (bits | 0x4B000000).to(tl.float32, bitcast=True) - (2.0**23 + 8)
    numbers = (integers * scales.to(tl.float32)[:, :, None]).to(scales.dtype)
    return numbers.reshape(words.shape[0], words.shape[1] * PER_WORD)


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
