"""The course file: which exercises are set, and what they are worth. docs/class.md has every key."""

import math
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Annotated

from hw_course.check.course import course, set_by
from hw_course.check.exercise import Exercise
from hw_course.check.own_folder import find_own_folder
from hw_course.check.templates import starting_code
from hw_course.harness.files import MustBe, read_file
from hw_kernels.errors import UserError, suggest

DEFAULT_FILE = Path("course.toml")
SCHEMA = 1

Number = Annotated[float, MustBe("a number from 0 to 1,000,000", lambda number: 0 <= number <= 1e6)]
Names = Annotated[tuple[str, ...] | str, MustBe('a list of names, such as ["asr", "rope"]', lambda names: names != ())]


@dataclass(frozen=True)
class Points:
    correctness: Number = 60
    speed: Number = 30
    instructor: Number = 10


@dataclass(frozen=True)
class Speed:
    """A kernel's time, as a multiple of the example's."""

    full: Number = 1.1
    zero: Number = 3.0

    def share(self, ratio: float) -> float:
        """The share of the speed points. Between `full` and `zero`, each doubling of the time costs the same."""
        return min(1.0, max(0.0, math.log(self.zero / ratio) / math.log(self.zero / self.full)))


@dataclass(frozen=True)
class Limits:
    seconds: Number = 20  # for each case
    memory_gb: Number = 6
    gradescope_minutes: Number = 10  # the timeout in the assignment's settings on Gradescope


@dataclass(frozen=True)
class CourseFile:
    title: str = "Kernel Homework"
    exercises: Names = ("asr", "llm")  # exercises, or whole assignments
    points: Points = Points()
    speed: Speed = Speed()
    limits: Limits = Limits()
    show_edits: bool = True  # whether the last hint may show the edit that fixes a student's file


@dataclass(frozen=True)
class Syllabus(CourseFile):
    """A course file once it is read: each assignment has been replaced by its exercises."""

    exercises: tuple[str, ...] = ()
    own_folder: Path = field(default_factory=find_own_folder, compare=False)  # found beside the course file

    @cached_property
    def set_exercises(self) -> dict[str, Exercise]:
        everything = course(self.own_folder)
        return {name: everything[name] for name in self.exercises}

    @property
    def own_exercises(self) -> list[Exercise]:
        return [each for each in self.set_exercises.values() if each.is_own]

    @property
    def modules(self) -> list[str]:
        """The student's files that are marked, by name. A speed exercise has several, which need not be set."""
        return list(dict.fromkeys(name for each in self.set_exercises.values() for name in each.modules))

    def worth(self, points: float) -> dict[str, float]:
        """Divide these points among the exercises, in proportion to their marks."""
        total = sum(each.marks for each in self.set_exercises.values())
        return {name: points * each.marks / total for name, each in self.set_exercises.items()}

    @property
    def timed(self) -> list[str]:
        """The exercises that hold a kernel. First steps are plain Python, and a layer only calls its parts.

        A speed exercise is not timed either. It passes or fails by its predicted time.
        """
        with_files = (each for each in self.set_exercises.values() if not each.is_speed)
        return [each.name for each in with_files if b"@triton.jit" in starting_code(each)]


def find_course_file(file: Path | None = None) -> Path | None:
    """The file that the user named, or else course.toml if this directory has one."""
    return file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def shows_edits() -> bool:
    """By the course file in this directory, or else at the root of this handout."""
    at_the_root = Path(__file__).parents[2] / DEFAULT_FILE
    return read_syllabus(find_course_file() or (at_the_root if at_the_root.exists() else None)).show_edits


def what_is_set(syllabus: Syllabus, file: Path | None) -> str:
    count, source = len(syllabus.exercises), file or "the defaults, as there is no course.toml here"
    return f"{count} exercise{'' if count == 1 else 's'}, from {source}."


def read_syllabus(file: Path | None) -> Syllabus:
    """With no file, every key has its default."""
    keys = read_file(file, CourseFile, "TOML", schema=SCHEMA) if file else CourseFile()
    own_folder = find_own_folder(file)
    names = [keys.exercises] if isinstance(keys.exercises, str) else keys.exercises
    everything = course(own_folder)
    exercises: list[str] = []
    for name in names:
        if not (found := [name] if name in everything else set_by(name, own_folder)):
            known = [*everything, *(each.assignment for each in everything.values())]
            hint = suggest(name.lower(), known, "`hw check --list` has them all")
            raise UserError(f"{file or DEFAULT_FILE}: exercises: there is no exercise or assignment '{name}'; {hint}")
        exercises += found

    syllabus = Syllabus(
        keys.title, tuple(dict.fromkeys(exercises)), keys.points, keys.speed, keys.limits, keys.show_edits, own_folder
    )
    if problem := first_problem(syllabus):
        raise UserError(f"{file or DEFAULT_FILE}: {problem}")
    return syllabus


def first_problem(syllabus: Syllabus) -> str | None:
    """A value that has the right type, but that marking could not work with."""
    speed = syllabus.speed
    if syllabus.points.speed and not syllabus.timed:
        return "points.speed: none of these exercises has a kernel to time, so set it to 0"
    if not speed.full:
        return "speed.full: it must be above 0"
    if speed.zero <= speed.full:
        return f"speed.zero: it is the slower limit, so it must be above speed.full, {speed.full:g}"
    for key, limit in vars(syllabus.limits).items():
        if limit < 1:
            return f"limits.{key}: it must be at least 1, or correct kernels would fail"
    return None
