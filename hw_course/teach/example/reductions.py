"""Step 3: reduce a list to one value, by a tree.

`combine(a, b)` makes one value from two: for example, their sum or their maximum. `identity` is the value that changes
nothing: combine(a, identity) is a.

The lesson is hw_course/lessons/first-steps/3-reductions.md.
"""

from collections.abc import Callable

from hw_course.teach.device import empty, launch, load

Combine = Callable[[float, float], float]


def kernel(program_id: int, x: list[float], out: list[float], combine: Combine, identity: float) -> None:
    # SOLUTION: combine this program's pair of neighbours into one element of `out`. The last pair may be incomplete.
    offsets = [2 * program_id, 2 * program_id + 1]
    left, right = load(x, offsets, [offset < len(x) for offset in offsets], other=identity)
    out[program_id] = combine(left, right)
    # END SOLUTION


def reductions(x: list[float], combine: Combine, identity: float) -> float:
    """Each launch is one round, and its output is the input of the next round."""
    while len(x) > 1:
        out = empty((len(x) + 1) // 2)
        launch(kernel, len(out), x, out, combine, identity)
        x = out
    return x[0]
