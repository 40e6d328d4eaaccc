"""Step 4: turn each row of scores into shares that add up to 1, however large the scores are.

    share[i] = exp(score[i]) / the sum of exp(score) over the row

`x` is a contiguous table whose rows are `width` long. A block is at least as long as a row.

The lesson is hw_course/lessons/first-steps/4-softmax.md.

Check it with `hw check stable_softmax`; --hint and --debug help.
"""

from math import exp, inf

from hw_course.teach.device import empty, launch, load, store


def kernel(row: int, x: list[float], out: list[float], width: int, block: int) -> None:
    offsets = [row * width + column for column in range(block)]
    mask = [column < width for column in range(block)]
    # TODO: load the row, choosing `other` with care, and store its shares. Python's `max` and `sum` may reduce it.
    raise NotImplementedError("TODO: put your code in place of this line")


def stable_softmax(x: list[float], width: int, block: int) -> list[float]:
    out = empty(len(x))
    launch(kernel, len(x) // width, x, out, width, block)
    return out
