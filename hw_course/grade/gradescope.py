"""What a Gradescope autograder runs: `python -m hw_course.grade.gradescope SUBMISSION RESULTS [COURSE_FILE]`."""

import json
import signal
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from hw_course.check.verdict import PASS
from hw_course.grade.feedback import comment, totals
from hw_course.grade.gradebook import scored
from hw_course.grade.listing import Refused, some
from hw_course.grade.marking import mark_files
from hw_course.grade.records import Mark, Record
from hw_course.grade.submissions import Submission
from hw_course.grade.syllabus import Syllabus, read_syllabus

VISIBLE = {"visibility": "visible", "output_format": "text"}
SHARE_OF_TIMEOUT = 0.9  # the rest is for starting Python
NOT_MARKED = "NOT MARKED"
WHY_NOT_MARKED = "The autograder ran out of time or memory, or crashed, before it finished this. Tell your instructor."


def results_so_far(folder: Path, syllabus: Syllabus) -> Iterator[dict[str, Any]]:
    """The results before the first exercise, and after each one. Whichever was written last must be able to stand."""
    try:
        files = Submission("", folder).work(syllabus.modules).files
    except Refused as refusal:
        yield {"score": 0, "output": f"Not marked: {refusal}. Fix that, and submit again.", "tests": [], **VISIBLE}
        return
    marks = {name: Mark(name, NOT_MARKED, WHY_NOT_MARKED) for name in syllabus.exercises}
    yield results_of(list(marks.values()), syllabus)
    for mark in mark_files(files, syllabus, "cpu"):
        marks[mark.name] = mark
        yield results_of(list(marks.values()), syllabus)


def results_for(folder: Path, syllabus: Syllabus) -> dict[str, Any]:
    return list(results_so_far(folder, syllabus))[-1]


def results_of(marks: list[Mark], syllabus: Syllabus) -> dict[str, Any]:
    """Gradescope has no GPU, so these are the points for correctness."""
    row = scored("", Record(gpu=None, seconds=0, marks=marks), syllabus)
    if waiting := [mark.name for mark in marks if mark.status == NOT_MARKED]:
        row.problem = f"the autograder stopped before it had marked {some(waiting)}"
    worth = syllabus.worth(syllabus.points.correctness)
    tests = [
        {
            "name": mark.name,
            "number": str(number),
            "score": worth[mark.name] if mark.status == PASS else 0.0,
            "max_score": worth[mark.name],
            "status": "passed" if mark.status == PASS else "failed",
            "output": f"{mark.status}\n{comment(mark, syllabus)}",
            **VISIBLE,
        }
        for number, mark in enumerate(row.marks, 1)
    ]
    return {"score": row.correctness, "output": "\n".join(totals(row, syllabus)), "tests": tests, **VISIBLE}


if __name__ == "__main__":
    submission, results, *course_file = map(Path, sys.argv[1:])
    syllabus = read_syllabus(course_file[0] if course_file else None)
    # Gradescope gives 0 to a run that reaches its timeout, whatever has been written. So an alarm ends this run first.
    signal.alarm(round(SHARE_OF_TIMEOUT * 60 * syllabus.limits.gradescope_minutes))
    for document in results_so_far(submission, syllabus):
        (unfinished := results.with_suffix(".part")).write_text(json.dumps(document, indent=2), encoding="utf-8")
        unfinished.replace(results)
