"""The students' totals, as the CSV files that Canvas and Moodle import."""

from collections.abc import Sequence
from typing import Any

from hw_course.grade.gradebook import StudentRow
from hw_course.grade.instructor import InstructorPoints
from hw_course.grade.names import Student, student_called
from hw_course.grade.syllabus import Syllabus
from hw_course.reports.spreadsheet import as_csv


def canvas_line(student: Student, title: str, total: float) -> dict[str, Any]:
    """Canvas finds the student by `ID`, and the assignment by the title of the last column."""
    unused = dict.fromkeys(["SIS User ID", "SIS Login ID", "Section"])
    return {"Student": student.name, "ID": student.id, **unused, title: total}


def moodle_line(student: Student, title: str, total: float) -> dict[str, Any]:
    """A line of one assignment's grading worksheet. Moodle refuses a worksheet that lacks the last column."""
    identifier = f"Participant {student.id}"
    return {"Identifier": identifier, "Full name": student.name, "Grade": total, "Last modified (grade)": None}


def total_of(row: StudentRow, points: InstructorPoints) -> float | None:
    given = points.given.get(row.name, 0)
    if row.subtotal is None or row.problem or row.name in points.in_doubt or isinstance(given, str):
        return None
    return round(row.subtotal + given, 2)


def uploadable(
    rows: Sequence[StudentRow], syllabus: Syllabus, points: InstructorPoints
) -> dict[str, tuple[str, list[str]]]:
    """For each site that has students here: its file, and who is left out. A blank cell could erase a grade."""
    files = {}
    for site, line in {"Canvas": canvas_line, "Moodle": moodle_line}.items():
        if totals := {each: total_of(row, points) for row in rows if (each := student_called(row.name)).site == site}:
            lines = [line(each, syllabus.title, total) for each, total in totals.items() if total is not None]
            header = list(line(Student(""), syllabus.title, 0))
            files[site] = as_csv(lines, header), [str(each) for each, total in totals.items() if total is None]
    return files
