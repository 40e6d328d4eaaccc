"""hw grade"""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import print_json, remark, show_parts, working
from hw_course.grade.syllabus import find_course_file, read_syllabus, what_is_set
from hw_course.reports.document import Column, Table

if TYPE_CHECKING:
    from hw_course.grade.gradebook import StudentRow


def grade(
    submissions: Annotated[
        Path,
        Argument(help="A folder that has a folder or a zip for each student, or a download from Canvas or Moodle."),
    ],
    course: options.Course = None,
    out: Annotated[Path, Option(help="Where the marks go. Name it again to resume.")] = Path("marks"),
    jobs: Annotated[
        int | None, Option(min=1, help="Students at a time.", show_default="the cores, up to 8; on Slurm, one in 10")
    ] = None,
    slurm: Annotated[bool, Option("--slurm", help="Mark on a cluster's GPUs, as a job array.")] = False,
    device: options.Device = None,
    as_json: options.Json = False,
) -> int:
    """Mark a class. This runs the students' code without a sandbox: use a container, or a separate account."""
    syllabus = read_syllabus(file := find_course_file(course))
    from hw_course.grade.publishing import FEEDBACK, GRADEBOOK, LEADERBOARD
    from hw_course.grade.run import grade as grade_class

    remark(what_is_set(syllabus, file))
    try:
        with working() as activity:
            progress = lambda done, total: activity.stage(f"{done} of {total} marked")
            result = grade_class(submissions, syllabus, out, device, jobs, slurm, progress)
    except KeyboardInterrupt:
        remark("Stopped. The marks so far are kept, and the same command goes on from them.")
        raise
    if as_json:
        print_json(result.as_json())
        return result.exit_code

    show_parts(Table(result.rows, COLUMNS))
    marked = [row for row in result.rows if row.marks]
    print(f"\n{len(marked)} of {len(result.rows)} have marks, {result.marked_now} of them from this run.")
    if syllabus.points.speed and any(row.speed is None for row in marked):
        print("Speed is scored only on a GPU: run this again on one, or with --slurm.")
    print(*result.notes, f"See {out / GRADEBOOK}, {out / LEADERBOARD} and {out / FEEDBACK}/.", sep="\n")
    return result.exit_code


def points(value: float | None) -> str:
    return "–" if value is None else f"{value:g}"


def to_look_at(row: "StudentRow") -> str:
    if len(row.flags) > 1 and not row.problem:
        return f"{row.flags[0]}; {len(row.flags) - 1} more in the gradebook"
    return row.problem or "".join(row.flags)


COLUMNS = [
    Column("name", "name", is_label=True),
    Column("correctness", lambda row: points(row.correctness)),
    Column("speed", lambda row: points(row.speed)),
    Column("to look at", to_look_at, is_label=True),
]
