"""A page for the class. It ranks the correct kernels, with a board for each GPU, and shows nobody's points."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from statistics import geometric_mean
from typing import NamedTuple

from hw_course.check.verdict import PASS
from hw_course.grade.gradebook import StudentRow
from hw_course.grade.names import student_called
from hw_course.grade.syllabus import Syllabus
from hw_course.reports.page import render


class Entry(NamedTuple):
    name: str
    ratio: float
    time_us: float | None = None


@dataclass(frozen=True)
class Board:
    gpu: str
    overall: list[tuple[int, Entry]]
    exercises: dict[str, list[tuple[int, Entry]]]


def leaderboard_html(rows: Sequence[StudentRow], syllabus: Syllabus) -> str:
    marked = [replace(row, name=student_called(row.name).name) for row in rows if row.marks]  # without their ids
    passes = Counter(mark.name for row in marked for mark in row.marks if mark.status == PASS)
    found = list(boards(marked, syllabus))
    return render(
        "leaderboard.html",
        title="Leaderboard",
        setting=f"{syllabus.title}. Only right kernels are ranked, and only against others on the same GPU.",
        notes=[] if found else ["Nothing is ranked, since no GPU has timed these kernels."],
        boards=found,
        passes={name: passes[name] for name in syllabus.exercises},
        marked=len(marked),
    )


def boards(rows: Sequence[StudentRow], syllabus: Syllabus) -> Iterator[Board]:
    for gpu in sorted({row.gpu for row in rows if row.gpu}):
        overall, exercises = [], {name: list[Entry]() for name in syllabus.exercises}
        for row in (row for row in rows if row.gpu == gpu):
            timed = {mark.name: Entry(row.name, mark.ratio, mark.time_us) for mark in row.marks if mark.ratio}
            for name, entry in timed.items():
                exercises[name].append(entry)
            if timed and len(timed) == sum(mark.for_speed for mark in row.marks):
                overall.append(Entry(row.name, geometric_mean(entry.ratio for entry in timed.values())))
        yield Board(gpu, ranked(overall), {name: ranked(entries) for name, entries in exercises.items() if entries})


def ranked(entries: Iterable[Entry]) -> list[tuple[int, Entry]]:
    """Entries that are equal to two decimals share a place, because a third decimal would be noise."""
    ordered = sorted(entries, key=lambda entry: entry.ratio)
    shown = [round(entry.ratio, 2) for entry in ordered]
    return [(1 + bisect_left(shown, ratio), entry) for ratio, entry in zip(shown, ordered, strict=True)]
