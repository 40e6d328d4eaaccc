"""The table of docs/class.md, from results/."""

from tables import ms, result, table


def autograder() -> str:
    measured = result("gradescope", "cpu")
    line = str(measured["exercises"]), ms(measured["seconds"]), ms(measured["peak_bytes"] / 1e6)
    return table(("exercises, all right", "s on one core", "peak MB"), [line])


def class_sizes() -> str:
    measured = result("class", "cpu")
    lines = (
        (
            str(row["students"]),
            *map(ms, (row["seconds"], row["seconds"] / row["students"], row["all_right_seconds"])),
            ms(row["peak_bytes"] / 1e6),
        )
        for row in measured["rows"]
    )
    heading = f"students, on {measured['cores']} cores", "s in all", "s a student", "s for three right kernels"
    return table((*heading, "the grader's peak MB"), lines)
