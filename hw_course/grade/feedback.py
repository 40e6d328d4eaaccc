"""The feedback file that a student gets. It leaves out the flags, which are for the instructor to judge."""

from collections.abc import Iterator
from textwrap import fill, indent, wrap

from hw_course.check.verdict import FAIL
from hw_course.grade.gradebook import StudentRow
from hw_course.grade.records import Mark
from hw_course.grade.syllabus import Syllabus


def feedback(row: StudentRow, syllabus: Syllabus) -> str:
    heading = f"{syllabus.title}: {row.name}"
    if row.correctness is None:
        return f"{heading}\n\nNot marked: {row.problem}.\n"
    heading += f"\nThe kernels are from {row.folder}/." if row.folder not in (None, ".") else ""
    exercises = (f"{mark.status:<11} {mark.name}\n{indent(comment(mark, syllabus), '    ')}" for mark in row.marks)
    return "\n\n".join([heading, "\n".join(totals(row, syllabus)), *exercises]) + "\n"


def totals(row: StudentRow, syllabus: Syllabus) -> Iterator[str]:
    points = syllabus.points
    yield f"Correctness: {row.correctness:g} of {points.correctness:g}."
    if row.speed is not None:
        yield f"Speed: {row.speed:g} of {points.speed:g}, on the {row.gpu}."
    elif points.speed:
        yield f"Speed: not scored, because no GPU has timed these kernels. It is worth {points.speed:g}."
    if row.problem:
        yield f"This is not final: {row.problem}."
    if points.instructor:
        yield f"The instructor gives up to {points.instructor:g} more."


def comment(mark: Mark, syllabus: Syllabus) -> str:
    mark = mark.shortened()
    seen = [fill(line, 116) for line in mark.message.splitlines()]
    lines = [*seen, *mark.details, *wrap(mark.likely_mistake, 116)]
    if mark.ratio:
        share = f"{syllabus.speed.share(mark.ratio):.0%} of its speed points"
        lines.append(f"It takes {mark.time_us:,.1f} µs, or {mark.ratio:.2f}× the example's time: {share}.")
    if mark.status == FAIL and mark.seed is not None and mark.details:
        lines.append(f"The same inputs again: hw check {mark.name} --seed {mark.seed}")
    return "".join(each if each.isprintable() or each == "\n" else "�" for each in "\n".join(lines))
