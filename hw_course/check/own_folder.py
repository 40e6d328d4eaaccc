"""Read an instructor's own exercises. docs/class.md walks through one.

our_exercises/NAME.toml           the idea, the hints, the marks and the advice
our_exercises/NAME.py             the reference, the cases and the likely mistakes
our_exercises/example/NAME.py     the worked answer; a handout has template/NAME.py in its place
"""

import tomllib
from collections.abc import Callable, Container
from pathlib import Path
from typing import Any

from hw_course.check.exercise import Exercise
from hw_kernels.errors import UserError, suggest

OWN_FOLDER = "our_exercises"


def is_text(value: Any) -> bool:
    return isinstance(value, str)


KEYS: dict[str, tuple[Callable[[Any], bool], str]] = {  # each with its test, and that test in words
    "idea": (is_text, "text in quotes"),
    "hints": (lambda x: isinstance(x, list) and all(map(is_text, x)), "a list of texts in quotes"),
    "marks": (lambda x: type(x) in (int, float) and 0 < x <= 1e6, "a number above 0, and at most 1,000,000"),
    "advice": (lambda x: isinstance(x, dict) and all(map(is_text, x.values())), 'a table of "mistake" = "advice"'),
}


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
    try:
        keys = tomllib.loads(file.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise UserError(f"{file}: {error}") from error
    for key, value in keys.items():
        if key not in KEYS:
            raise UserError(f"{file}: there is no key '{key}'; {suggest(key, KEYS)}")
        is_valid, wanted = KEYS[key]
        if not is_valid(value):
            raise UserError(f"{file}: {key} must be {wanted}, not {value!r}")
    exercise = Exercise(name, folder, "ours", **keys)
    if not exercise.exists:
        raise UserError(f"{exercise.answer} is missing; {parts}")
    return exercise
