"""Step 0: how much does a list change from each element to the next?

    out[i] = x[i + 1] - x[i]        so [1, 4, 9, 7] gives [3, 5, -2]

The lesson is hw_course/lessons/first-steps/0-programs.md.

Check it with `hw check programs`; --hint and --debug help.
"""

from hw_course.teach.device import empty, launch


def kernel(program_id: int, x: list[float], out: list[float]) -> None:
    # TODO: write the one element of `out` that belongs to this program.
    raise NotImplementedError("TODO: put your code in place of this line")


def programs(x: list[float]) -> list[float]:
    """The host's part."""
    out = empty(len(x) - 1)
    # TODO: launch the kernel, with one program for each element of `out`.
    raise NotImplementedError("TODO: put your code in place of this line")
    return out
