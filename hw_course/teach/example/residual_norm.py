"""Step 5: add a residual to each row, and apply RMSNorm to the sum.

    h[i] = x[i] + residual[i]
    out[i] = h[i] / sqrt(the mean of the squares of h + eps) * gain[i]

`x` and `residual` are contiguous tables, and `gain` has one number for each column. A block is at least as long as a
row. The output is kept in bf16: round each result with `bf16`, once, just before it is stored.

The lesson is hw_course/lessons/first-steps/5-rms-norm.md.
"""

from math import sqrt

from hw_course.teach.device import bf16, empty, launch, load, store

Numbers = list[float]


def kernel(row: int, x: Numbers, residual: Numbers, gain: Numbers, out: Numbers, eps: float, block: int) -> None:
    width = len(gain)
    columns = list(range(block))
    offsets = [row * width + column for column in columns]
    mask = [column < width for column in columns]
    # SOLUTION: one program owns one row. Every row uses the same `gain`.
    h = [a + b for a, b in zip(load(x, offsets, mask), load(residual, offsets, mask), strict=True)]
    root = sqrt(sum(value * value for value in h) / width + eps)
    results = [bf16(value / root * g) for value, g in zip(h, load(gain, columns, mask), strict=True)]
    store(out, offsets, results, mask)
    # END SOLUTION


def residual_norm(x: Numbers, residual: Numbers, gain: Numbers, eps: float, block: int) -> Numbers:
    out = empty(len(x))
    launch(kernel, len(x) // len(gain), x, residual, gain, out, eps, block)
    return out
