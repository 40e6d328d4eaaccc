"""Which exercises there are, and in what order. exercises/*.toml has their order, hints and advice."""

import tomllib
from dataclasses import replace
from functools import cache
from pathlib import Path

import hw_kernels
from hw_course.check.exercise import ASSIGNMENTS, Exercise, Target
from hw_course.check.own_folder import find_own_folder, own_exercises
from hw_course.teach.cases import STEPS
from hw_kernels.errors import UsageError, suggest
from hw_kernels.files import POLICIES
from hw_kernels.languages import Language
from hw_llm_decode import serving

KERNELS_HOME, STEPS_HOME = Path(hw_kernels.__file__).parent, Path(__file__).parents[1] / "teach"
POLICIES_HOME = Path(serving.__file__).parent
EXAMPLES, TEMPLATES = KERNELS_HOME / "example", KERNELS_HOME / "template"


@cache
def packaged() -> dict[str, Exercise]:
    """The exercises that come with this package."""
    files = sorted(Path(__file__).with_name("exercises").glob("*.toml"))
    listed = {name: entry for file in files for name, entry in tomllib.loads(file.read_text("utf-8")).items()}
    names = [*listed, *sorted(file.stem for folder in (EXAMPLES, TEMPLATES) for file in folder.glob("[!_]*.py"))]
    homes = {
        name: STEPS_HOME if name in STEPS else POLICIES_HOME if name in POLICIES else KERNELS_HOME for name in names
    }
    for entry in listed.values():
        entry["targets"] = [Target(**target) for target in entry.get("targets", ())]
    return {name: Exercise(name, home, **listed.get(name, {})) for name, home in homes.items()}


def course(own_folder: Path | None = None) -> dict[str, Exercise]:
    """Every exercise that can be done here, in order. The instructor's own come last."""
    own = own_exercises(own_folder or find_own_folder(), taken={*packaged(), *ASSIGNMENTS})
    return packaged() | own


def course_in(language: Language | None) -> dict[str, Exercise]:
    """The exercises that have a file in a language. None means Triton, and includes plain Python."""
    translated = (replace(each, language=language) for each in course().values() if not each.is_speed)
    return {each.name: each for each in translated if each.exists}


def exercise(name: str) -> Exercise:
    """Any op gets a record, because a folder may also hold ops that the course does not set."""
    return course().get(name) or Exercise(name, KERNELS_HOME)


def set_by(assignment: str, own_folder: Path | None = None) -> list[str]:
    """An assignment's exercises in order, including those that it shares with another assignment."""
    names, everything = [], course(own_folder).values()
    for own in everything:
        if own.assignment == assignment:
            names += [own.name, *(each.name for each in everything if each.also.get(assignment) == own.name)]
    return names


def resolve(names: list[str], known: list[str]) -> list[str]:
    """Each name may be an exercise, a file or an assignment. With no names, all but the speed track are chosen."""
    chosen = []
    for name in names:
        stem = Path(name).name.removesuffix(".py")
        matches = [stem] if stem in known else [each for each in set_by(name) if each in known]
        if not matches:
            raise UsageError(f"there is no exercise '{name}'; {suggest(stem, known, '`hw check --list` has them all')}")
        chosen += matches
    return list(dict.fromkeys(chosen)) or [name for name in known if name not in set_by("speed")]
