"""Step 0: how much does a list change from each element to the next?

    out[i] = x[i + 1] - x[i]        so [1, 4, 9, 7] gives [3, 5, -2]

The lesson is hw_course/lessons/first-steps/0-programs.md.
"""

from hw_course.teach.device import empty, launch


def kernel(program_id: int, x: list[float], out: list[float]) -> None:
    # SOLUTION: write the one element of `out` that belongs to this program.
    out[program_id] = x[program_id + 1] - x[program_id]
    # END SOLUTION


def programs(x: list[float]) -> list[float]:
    """This part runs on the host: it makes the output and launches the kernel."""
    out = empty(len(x) - 1)
    # SOLUTION: launch the kernel, with one program for each element of `out`.
    launch(kernel, len(out), x, out)
    # END SOLUTION
    return out
