"""Marking a class, as a function.

>>> result = grade(Path("submissions"), read_syllabus(Path("course.toml")), Path("marks"))
"""

import math
import os
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from hw_course.check.exercise import load_own_cases
from hw_course.check.run import NEEDS_TRITON
from hw_course.grade.gradebook import StudentRow, flag_likenesses
from hw_course.grade.grader import Grader
from hw_course.grade.publishing import publish
from hw_course.grade.records import SCHEMA, Records
from hw_course.grade.submissions import Submission, find_submissions
from hw_course.grade.syllabus import Syllabus
from hw_course.slurm import run_on_slurm
from hw_kernels.edition import require_answers
from hw_kernels.errors import UnavailableError, UserError
from hw_kernels.files import has_triton

SHARE = 10  # submissions for each task of a job array: a task takes seconds to start
MINUTES_AN_EXERCISE = 0.75
GRADER_GB = 8  # beside the kernel's own, for the references in fp64


@dataclass(frozen=True)
class ClassResult:
    rows: list[StudentRow]
    marked_now: int
    notes: list[str]

    @property
    def exit_code(self) -> int:
        """The run has failed if a student has no marks. A wrong kernel is not a failure of the run."""
        return int(any(row.problem for row in self.rows))

    def as_json(self) -> dict[str, Any]:
        rows = [row.as_json() for row in self.rows]
        return {"schema": SCHEMA, "marked_now": self.marked_now, "notes": self.notes, "rows": rows}


def grade(
    folder: Path,
    syllabus: Syllabus,
    out: Path,
    device: str | None = None,
    jobs: int | None = None,
    slurm: bool = False,
    progress: Callable[[int, int], None] = lambda done, total: None,
) -> ClassResult:
    """Mark whoever has no current record in `out`, and write the reports there."""
    require_answers("`hw grade`")
    if not has_triton():
        raise UnavailableError(NEEDS_TRITON)
    load_own_cases(syllabus.own_exercises)  # a mistake in them must stop the command, and cost no student any points
    submissions, notes = find_submissions(folder, but=out.resolve())
    grader = Grader(syllabus, Records(out.resolve() / "records"), where(device, slurm))
    try:
        grader.records.folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise UserError(f"cannot write to {out}: {error.strerror}") from error

    for submission in submissions:
        while note := grader.set_aside_damaged(submission):  # there may be another, under an earlier name
            notes.append(note)
    waiting = list(filter(grader.is_waiting, submissions))
    errors: dict[str, str] = {}

    def report(done: int) -> None:
        progress(len(submissions) - len(waiting) + done, len(submissions))

    if waiting and slurm:
        try:
            errors = mark_on_a_cluster(grader, waiting, jobs, out / "slurm", report)
        except UserError as error:
            if all(map(grader.is_waiting, waiting)):
                raise
            notes.append(f"{error}.")
    elif waiting:
        errors = grader.mark_all(waiting, jobs or min(len(os.sched_getaffinity(0)), 8), report)

    rows = [grader.row(each, errors.get(each.name)) for each in submissions]
    flag_likenesses(rows, syllabus)
    notes += publish(rows, syllabus, out)
    were_waiting = {each.name for each in waiting}
    return ClassResult(rows, sum(grader.is_enough(row) for row in rows if row.name in were_waiting), notes)


def mark_on_a_cluster(
    grader: Grader, waiting: Sequence[Submission], jobs: int | None, logs: Path, report: Callable[[int], None]
) -> dict[str, str]:
    """Each task of the array marks its share, one student at a time, and saves each record as it goes."""
    tasks = min(jobs or math.ceil(len(waiting) / SHARE), len(waiting))
    shares = [waiting[task::tasks] for task in range(tasks)]
    before, told = grader.records.versions(), -1

    def tick() -> None:
        nonlocal told
        if (done := len(grader.records.versions() - before)) != told:
            report(told := done)

    needs = {
        "minutes": 10 + math.ceil(MINUTES_AN_EXERCISE * len(shares[0]) * len(grader.syllabus.exercises)),
        "memory_gb": math.ceil(grader.syllabus.limits.memory_gb) + GRADER_GB,
    }
    errors = run_on_slurm(grader.mark_all, shares, logs, name="grade", gpu=grader.device != "cpu", tick=tick, **needs)
    return {name: error for share in errors for name, error in share.items()}


def where(device: str | None, slurm: bool) -> str:
    """A login node has no GPU to ask about."""
    if slurm and device in (None, "cuda"):
        return "cuda"
    from hw_llm_decode.loading import choose_device

    return str(choose_device(device))
