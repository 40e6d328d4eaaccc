"""Step 4: turn each row of scores into shares that add up to 1, however large the scores are.

    share[i] = exp(score[i]) / the sum of exp(score) over the row

`x` is a contiguous table whose rows are `width` long. A block is at least as long as a row.

The lesson is hw_course/lessons/first-steps/4-softmax.md.
"""

from math import exp, inf

from hw_course.teach.device import empty, launch, load, store


def kernel(row: int, x: list[float], out: list[float], width: int, block: int) -> None:
    offsets = [row * width + column for column in range(block)]
    mask = [column < width for column in range(block)]
    # SOLUTION: load the row, and store its shares. Choose `other` with care. You may use Python's `max` and `sum`.
    scores = load(x, offsets, mask, other=-inf)
    top = max(scores)
    powers = [exp(score - top) for score in scores]
    total = sum(powers)
    store(out, offsets, [power / total for power in powers], mask)
    # END SOLUTION


def stable_softmax(x: list[float], width: int, block: int) -> list[float]:
    out = empty(len(x))
    launch(kernel, len(x) // width, x, out, width, block)
    return out
