"""Step 1: multiply a list by a number, a block at a time.

    out[i] = factor * x[i]

The lesson is hw_course/lessons/first-steps/1-masks.md.
"""

from hw_course.teach.device import empty, launch, load, store


def kernel(program_id: int, x: list[float], out: list[float], factor: float, block: int) -> None:
    # SOLUTION: make this program's `block` offsets and their mask. Load, multiply, and store.
    offsets = [program_id * block + i for i in range(block)]
    mask = [offset < len(x) for offset in offsets]
    values = load(x, offsets, mask)
    store(out, offsets, [factor * value for value in values], mask)
    # END SOLUTION


def masks(x: list[float], factor: float, block: int) -> list[float]:
    out = empty(len(x))
    # SOLUTION: set `grid` to the number of blocks needed to cover x.
    grid = (len(x) + block - 1) // block
    # END SOLUTION
    launch(kernel, grid, x, out, factor, block)
    return out
