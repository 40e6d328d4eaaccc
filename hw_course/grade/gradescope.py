"""What a Gradescope autograder runs: `python -m hw_course.grade.gradescope SUBMISSION RESULTS [COURSE_FILE]`."""

import json
import sys
from pathlib import Path
from typing import Any

from hw_course.check.verdict import PASS
from hw_course.grade.feedback import comment, totals
from hw_course.grade.gradebook import scored
from hw_course.grade.listing import Refused
from hw_course.grade.marking import mark_files
from hw_course.grade.records import Record
from hw_course.grade.submissions import Submission
from hw_course.grade.syllabus import Syllabus, read_syllabus

VISIBLE = {"visibility": "visible", "output_format": "text"}


def results_for(folder: Path, syllabus: Syllabus) -> dict[str, Any]:
    """Gradescope has no GPU, so these are the points for correctness."""
    try:
        files = Submission("", folder).work(syllabus.modules).files
    except Refused as refusal:
        return {"score": 0, "output": f"Not marked: {refusal}. Fix that, and submit again.", "tests": [], **VISIBLE}
    row = scored("", Record(gpu=None, seconds=0, marks=list(mark_files(files, syllabus, "cpu"))), syllabus)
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
    document = results_for(submission, read_syllabus(course_file[0] if course_file else None))
    results.write_text(json.dumps(document, indent=2), encoding="utf-8")
