"""The course file: which exercises are set, and what they are worth. docs/class.md has every key."""

import math
import tomllib
from dataclasses import dataclass, field, fields, is_dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from hw_course.check.course import course, set_by
from hw_course.check.exercise import Exercise
from hw_course.check.own_folder import find_own_folder
from hw_course.check.templates import starting_code
from hw_kernels.errors import UserError, suggest

DEFAULT_FILE = Path("course.toml")
SCHEMA = 1
T = TypeVar("T")


@dataclass(frozen=True)
class Points:
    correctness: float = 60
    speed: float = 30
    instructor: float = 10


@dataclass(frozen=True)
class Speed:
    """A kernel's time, as a multiple of the example's."""

    full: float = 1.1
    zero: float = 3.0

    def share(self, ratio: float) -> float:
        """Between the two, each doubling of the time costs the same."""
        return min(1.0, max(0.0, math.log(self.zero / ratio) / math.log(self.zero / self.full)))


@dataclass(frozen=True)
class Limits:
    seconds: float = 20  # for each case
    memory_gb: float = 6


@dataclass(frozen=True)
class Syllabus:
    title: str = "Kernel Homework"
    exercises: tuple[str, ...] = ("asr", "llm")  # once read, each assignment has become its exercises
    points: Points = Points()
    speed: Speed = Speed()
    limits: Limits = Limits()
    # The folder is found beside the file. `compare=False` marks it as no key of the file.
    own_folder: Path = field(default_factory=find_own_folder, compare=False)

    @cached_property
    def set_exercises(self) -> dict[str, Exercise]:
        everything = course(self.own_folder)
        return {name: everything[name] for name in self.exercises}

    @property
    def own_exercises(self) -> list[Exercise]:
        return [each for each in self.set_exercises.values() if each.is_own]

    def worth(self, points: float) -> dict[str, float]:
        """These points, shared among the exercises by their marks."""
        total = sum(each.marks for each in self.set_exercises.values())
        return {name: points * each.marks / total for name, each in self.set_exercises.items()}

    @property
    def timed(self) -> list[str]:
        """The exercises that hold a kernel. First steps are plain Python, and a layer only calls its parts."""
        return [name for name, each in self.set_exercises.items() if b"@triton.jit" in starting_code(each)]


class BadKey(Exception):
    def __init__(self, key: str, cause: str) -> None:
        super().__init__(f"{key}: {cause}")


def find_course_file(file: Path | None = None) -> Path | None:
    """The one that is named, or else the one in this directory, if there is one."""
    return file or (DEFAULT_FILE if DEFAULT_FILE.exists() else None)


def what_is_set(syllabus: Syllabus, file: Path | None) -> str:
    count, source = len(syllabus.exercises), file or "the defaults, as there is no course.toml here"
    return f"{count} exercise{'' if count == 1 else 's'}, from {source}."


def read_syllabus(file: Path | None) -> Syllabus:
    """With no file, the defaults."""
    try:
        settings = tomllib.loads(file.read_text(encoding="utf-8-sig")) if file else {}
        if (schema := settings.pop("schema", SCHEMA)) != SCHEMA:
            raise BadKey("schema", f"this version reads {SCHEMA}, not {schema!r}")
        return checked(overlaid(Syllabus(own_folder=find_own_folder(file)), settings))
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise UserError(f"{file}: it is not UTF-8, as TOML must be") from error
    except (tomllib.TOMLDecodeError, BadKey) as error:
        raise UserError(f"{file or DEFAULT_FILE}: {error}") from error


def overlaid(default: T, given: Any, key: str = "") -> T:
    """What the file gives in place of a default, which must be the same kind of thing."""
    value: Any = given
    if isinstance(default, str):
        if not isinstance(given, str):
            raise BadKey(key, f"it must be text in quotes, not {given!r}")
    elif isinstance(default, tuple):
        value = (given,) if isinstance(given, str) else tuple(given) if isinstance(given, list) else ()
        if not value or not all(isinstance(name, str) for name in value):
            raise BadKey(key, f'it must be a list of names, such as ["asr", "rope"], not {given!r}')
    elif isinstance(default, int | float):
        if type(given) not in (int, float) or not 0 <= given <= 1e6:
            raise BadKey(key, f"it must be a number from 0 to 1,000,000, not {given!r}")
    else:
        value = overlaid_table(default, given, key)
    return value


def overlaid_table(default: Any, given: Any, key: str) -> Any:
    known, prefix = [each.name for each in fields(default) if each.compare], f"{key}." if key else ""
    if not isinstance(given, dict):
        raise BadKey(key, f"it must be a table, [{key}], with any of {', '.join(known)}")
    for name in given:
        if name not in known:
            raise BadKey(prefix + name, f"there is no such key; {home_of(name) or suggest(name, known)}")
    return replace(default, **{name: overlaid(getattr(default, name), x, prefix + name) for name, x in given.items()})


def home_of(key: str) -> str | None:
    """Advice on a key that is in the wrong table."""
    for table, default in vars(Syllabus()).items():
        if key == table and isinstance(default, str | tuple):
            return "put it above the first [table]"
        if is_dataclass(default) and key in vars(default):
            return f"put it under [{table}]"
    return None


def checked(syllabus: Syllabus) -> Syllabus:
    names: list[str] = []
    everything = course(syllabus.own_folder)
    for name in syllabus.exercises:
        if not (found := [name] if name in everything else set_by(name, syllabus.own_folder)):
            known = [*everything, *(each.assignment for each in everything.values())]
            hint = suggest(name.lower(), known, "`hw check --list` has them all")
            raise BadKey("exercises", f"there is no exercise or assignment '{name}'; {hint}")
        names += found
    syllabus = replace(syllabus, exercises=tuple(dict.fromkeys(names)))

    if syllabus.points.speed and not syllabus.timed:
        raise BadKey("points.speed", "none of these exercises has a kernel to time, so set it to 0")
    if not syllabus.speed.full:
        raise BadKey("speed.full", "it must be above 0")
    if syllabus.speed.zero <= syllabus.speed.full:
        raise BadKey(
            "speed.zero", f"it is the slower of the two, so it must be above speed.full, {syllabus.speed.full:g}"
        )
    for key, least in (("seconds", 1), ("memory_gb", 1)):
        if getattr(syllabus.limits, key) < least:
            raise BadKey(f"limits.{key}", f"it must be at least {least}, or right kernels would fail")
    return syllabus
