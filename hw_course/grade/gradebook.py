"""Turn records into points and flags, and write them as a spreadsheet."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from statistics import fmean
from typing import Any

from hw_course.check.verdict import PASS, UNAVAILABLE
from hw_course.grade.instructor import COLUMNS, Line
from hw_course.grade.likeness import published
from hw_course.grade.records import Mark, Record
from hw_course.grade.syllabus import Syllabus
from hw_course.reports.spreadsheet import as_csv

MOST_NAMED = 3  # a flag names at most this many of the classmates who have the same kernel


@dataclass
class StudentRow:
    """One student's result. Points that have not been marked yet are None, never 0."""

    name: str
    correctness: float | None = None
    speed: float | None = None
    folder: str | None = None  # which folder of the submission was marked
    gpu: str | None = None
    seconds: float | None = None
    problem: str | None = None
    flags: list[str] = field(default_factory=list)
    marks: list[Mark] = field(default_factory=list)

    @property
    def subtotal(self) -> float | None:
        return None if self.correctness is None else round(self.correctness + (self.speed or 0), 2)

    def as_json(self) -> dict[str, Any]:
        keys = "name", "status", "mistake", "time_us", "example_us"
        exercises = [{key: getattr(mark, key) for key in keys} for mark in self.marks]
        own = {key: value for key, value in vars(self).items() if key != "marks"}
        return own | {"subtotal": self.subtotal, "exercises": exercises}


def scored(name: str, record: Record, syllabus: Syllabus) -> StudentRow:
    """Each exercise is weighted by its `marks`. A kernel that is not correct gets no points for speed."""
    marks = sorted(record.marks, key=lambda mark: syllabus.exercises.index(mark.name))
    row = StudentRow(name, gpu=record.gpu, seconds=record.seconds, marks=marks)
    weights = {name: each.marks for name, each in syllabus.set_exercises.items()}
    right = fmean([mark.status == PASS for mark in marks], [weights[mark.name] for mark in marks])
    row.correctness = round(syllabus.points.correctness * right, 2)
    if timed := [mark for mark in marks if mark.for_speed]:
        shares = [syllabus.speed.share(mark.ratio) if mark.ratio else 0 for mark in timed]
        row.speed = round(syllabus.points.speed * fmean(shares, [weights[mark.name] for mark in timed]), 2)
    if not_run := [mark.name for mark in marks if mark.status == UNAVAILABLE]:
        row.problem = f"this machine cannot run {', '.join(not_run)}, so those points are not given yet"
    return row


def flag_likenesses(rows: Sequence[StudentRow], syllabus: Syllabus) -> None:
    fingerprinted = [(row, mark) for row in rows for mark in row.marks if mark.fingerprint]
    authors = defaultdict(list)
    for row, mark in fingerprinted:
        authors[mark.name, mark.fingerprint].append(row.name)
    for row, mark in fingerprinted:
        group = authors[mark.name, mark.fingerprint]
        if mark.fingerprint in published(syllabus.set_exercises[mark.name]):
            row.flags.append(f"{mark.name} matches the published answer")
        elif len(group) > 1:
            named = [name for name in group[: MOST_NAMED + 1] if name != row.name][:MOST_NAMED]
            rest = len(group) - 1 - len(named)
            row.flags.append(f"{mark.name} matches {' and '.join(named)}" + (f" and {rest} more" if rest else ""))


def gradebook_csv(
    rows: Sequence[StudentRow], syllabus: Syllabus, given: Mapping[str, float | str], unplaced: Sequence[Line] = ()
) -> str:
    """Points that belong to none of the rows keep lines of their own, so that a later run finds them."""
    keys = [*COLUMNS, *syllabus.exercises]
    lines = [
        row.as_json() | {mark.name: mark.status for mark in row.marks} | {"instructor": given.get(row.name)}
        for row in rows
    ]
    lines += [{"name": line.name, "instructor": line.points, "problem": line.problem} for line in unplaced]
    return as_csv([dict.fromkeys(keys) | line for line in lines], keys)
