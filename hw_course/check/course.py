"""The exercises. Every file of an `example` folder is one; exercises/ gives them their order and their hints.

A handout has no such folder. There, the exercises are those that have a template.
"""

import tomllib
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path

import hw_kernels
from hw_kernels.errors import UsageError, suggest

EXAMPLES = Path(hw_kernels.__file__).with_name("example")
TEMPLATES = EXAMPLES.with_name("template")
STEP_EXAMPLES = Path(__file__).parents[1] / "teach" / "example"


@dataclass(frozen=True)
class Exercise:
    name: str
    assignment: str = "extra"
    idea: str = ""
    hints: list[str] = field(default_factory=list)  # from gentle to specific
    also: dict[str, str] = field(default_factory=dict)  # another assignment that sets it -> what it follows there

    @property
    def assignments(self) -> list[str]:
        return [self.assignment, *self.also]

    @property
    def is_step(self) -> bool:
        """A first step is plain Python, and no op: it needs neither PyTorch nor Triton, and no model calls it."""
        return self.assignment == "first-steps"

    @property
    def answer(self) -> Path:
        return (STEP_EXAMPLES if self.is_step else EXAMPLES) / f"{self.name}.py"

    @property
    def template(self) -> Path:
        return self.answer.parent.with_name("template") / self.answer.name


@cache
def catalogue() -> dict[str, Exercise]:
    """Every exercise in order, with those that a handout does not set."""
    files = sorted(Path(__file__).with_name("exercises").glob("*.toml"))
    listed = {name: entry for file in files for name, entry in tomllib.loads(file.read_text("utf-8")).items()}
    names = [*listed, *sorted(file.stem for folder in (EXAMPLES, TEMPLATES) for file in folder.glob("[!_]*.py"))]
    return {name: Exercise(name, **listed.get(name, {})) for name in names}


@cache
def course() -> dict[str, Exercise]:
    return {name: each for name, each in catalogue().items() if each.answer.exists() or each.template.exists()}


def exercise(name: str) -> Exercise:
    """A folder may also hold ops that the course does not set."""
    return course().get(name, Exercise(name))


def set_by(assignment: str) -> list[str]:
    """An assignment's exercises in order, with those that it borrows from another."""
    names, everything = [], catalogue().values()
    for own in everything:
        if own.assignment == assignment:
            names += [own.name, *(each.name for each in everything if each.also.get(assignment) == own.name)]
    return [name for name in names if name in course()]


def resolve(names: list[str], known: list[str]) -> list[str]:
    """Exercises by name, by file, or a whole assignment at a time. No names at all means every one."""
    chosen = []
    for name in names:
        stem = Path(name).name.removesuffix(".py")
        matches = [stem] if stem in known else [each for each in set_by(name) if each in known]
        if not matches:
            raise UsageError(f"there is no exercise '{name}'; {suggest(stem, known, '`hw check --list` has them all')}")
        chosen += matches
    return list(dict.fromkeys(chosen)) or known
