"""Read an instructor's own exercises. docs/class.md walks through one.

our_exercises/NAME.toml           the idea, the hints, the marks and the advice
our_exercises/NAME.py             the reference, the cases and the likely mistakes
our_exercises/example/NAME.py     the worked answer; a handout has template/NAME.py in its place
"""

from collections.abc import Container
from dataclasses import dataclass, field
from importlib.util import find_spec
from pathlib import Path
from typing import Annotated

from hw_course.check.exercise import Exercise
from hw_course.harness.files import MustBe, parse, read_file
from hw_kernels.errors import UserError

OWN_FOLDER = "our_exercises"


@dataclass
class ExerciseFile:
    """The keys of NAME.toml. `Exercise` says what each one means."""

    idea: str = ""
    hints: Annotated[list[str], MustBe("a list of texts in quotes")] = field(default_factory=list)
    marks: Annotated[float, MustBe("a number above 0, and at most 1,000,000", lambda marks: 0 < marks <= 1e6)] = 1
    advice: Annotated[dict[str, str], MustBe('a table of "mistake" = "advice"')] = field(default_factory=dict)


def find_own_folder(course_file: Path | None = None) -> Path:
    """Beside the course file, or in this directory; or else at the root of this handout or clone. It need not exist."""
    near = (course_file.parent if course_file else Path()).resolve() / OWN_FOLDER
    return near if near.is_dir() else Path(__file__).parents[2] / OWN_FOLDER


def own_exercises(folder: Path, taken: Container[str]) -> dict[str, Exercise]:
    files = (file for pattern in ("[!_.]*.toml", "[!_.]*.py") for file in folder.glob(pattern))
    return {name: read_exercise(folder, name, taken) for name in sorted({file.stem for file in files})}


def read_exercise(folder: Path, name: str, taken: Container[str]) -> Exercise:
    file, parts = folder / f"{name}.toml", f"an exercise is {name}.toml, {name}.py and example/{name}.py"
    if not name.isidentifier() or name != name.lower():
        raise UserError(f"{folder}: '{name}' cannot name an exercise; use lower-case letters, digits and _")
    if name in taken:
        raise UserError(f"{folder}: the course already has a '{name}'; choose another name")
    if missing := [each for each in (file, file.with_suffix(".py")) if not each.is_file()]:
        raise UserError(f"{missing[0]} is missing; {parts}")
    # A student who does only the first steps may not have pydantic. `hw handout` has checked the file for them.
    keys = vars(read_file(file, ExerciseFile, "TOML")) if find_spec("pydantic") else parse(file, "TOML")
    exercise = Exercise(name, folder, "ours", **keys)
    if not exercise.exists:
        raise UserError(f"{exercise.answer} is missing; {parts}")
    return exercise
