"""Step 1: multiply a list by a number, a block at a time.

    out[i] = factor * x[i]

The lesson is hw_course/lessons/first-steps/1-masks.md.

Check it with `hw check masks`; --hint and --debug help.
"""

from hw_course.teach.device import empty, launch, load, store


def kernel(program_id: int, x: list[float], out: list[float], factor: float, block: int) -> None:
    # TODO: make this program's `block` offsets and their mask. Load, multiply, and store.
    raise NotImplementedError("TODO: put your code in place of this line")


def masks(x: list[float], factor: float, block: int) -> list[float]:
    out = empty(len(x))
    # TODO: set `grid` to the number of blocks that it takes to cover x.
    raise NotImplementedError("TODO: put your code in place of this line")
    launch(kernel, grid, x, out, factor, block)
    return out
