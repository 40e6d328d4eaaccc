"""One exercise: the record that the checker, the demo, handouts and marking all read.

First steps, kernels, layers, the server's policies, the speed track, other languages and an instructor's own exercises
are all such records. A record is read without PyTorch. Only `op_cases` imports it.
"""

import tomllib
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from hw_course.check.mistakes import Mistake
from hw_course.check.sources import digest_of
from hw_course.teach.cases import STEPS
from hw_course.teach.result import StepCases
from hw_kernels.files import POLICIES
from hw_kernels.languages import Language

if TYPE_CHECKING:
    from hw_course.cases import OpCases

SHARED_ADVICE = tomllib.loads(Path(__file__).with_name("advice.toml").read_text(encoding="utf-8"))
PRACTICE_LIST = Path(__file__).with_name("practice.txt")  # only a handout has this file
FOR_PRACTICE = PRACTICE_LIST.read_text(encoding="utf-8").split() if PRACTICE_LIST.exists() else []


class Assignment(NamedTuple):
    title: str
    page: str | None = None


ASSIGNMENTS = {
    "first-steps": Assignment("First steps, in pure Python", "hw_course/lessons/first-steps/"),
    "first-kernels": Assignment("First kernels, in Triton", "hw_course/lessons/first-kernels/"),
    "asr": Assignment("Speech recognition", "hw_asr/README.md"),
    "llm": Assignment("MLA/MoE decoding", "hw_llm_decode/README.md"),
    "serving": Assignment("Serving many requests", "hw_llm_decode/serving/README.md"),
    "production": Assignment("Production operators", "docs/production.md"),
    "int4": Assignment("Four-bit weights", "hw_course/lessons/chapters/9-int4.md"),
    "workshops": Assignment("Workshops", "hw_course/lessons/workshops/"),
    "training": Assignment("Training a model", "docs/training.md"),
    "languages": Assignment("Other languages", "docs/languages.md"),
    "speed": Assignment("The speed track", "hw_course/lessons/speed/"),
    "ours": Assignment("This course's own exercises"),
    "extra": Assignment("Beyond the assignments"),
}


class Target(NamedTuple):
    """What a speed exercise asks of one call of an op, as predicted for an H100."""

    op: str
    case: str
    us: float
    # A launch costs too little for a time with a safe margin to show it, so launches are counted as well.
    launches: int | None = None  # the most that the call may make
    ordinary_launches: int | None = None  # the most of them that may be without dependent launch


@dataclass(frozen=True, eq=False)
class Exercise:
    name: str
    home: Path  # the folder that has example/ and template/
    assignment: str = "extra"
    also: dict[str, str] = field(default_factory=dict)  # another assignment that sets it -> the exercise it follows
    idea: str = ""
    hints: list[str] = field(default_factory=list)  # from gentle to specific
    advice: dict[str, str] = field(default_factory=dict)  # the name of a likely mistake -> advice on it
    marks: float = 1  # its weight when the points are divided among the exercises
    language: Language | None = None  # None is Triton, or plain Python
    targets: list[Target] = field(default_factory=list)
    starts_from: list[str] = field(default_factory=list)  # the exercises whose kernels a speed exercise builds on

    @property
    def assignments(self) -> list[str]:
        return [self.assignment, *self.also]

    @property
    def is_step(self) -> bool:
        """A first step runs on a simulated device, and no model calls it."""
        return self.assignment == "first-steps"

    @property
    def is_policy(self) -> bool:
        """A policy makes one of the server's decisions."""
        return self.name in POLICIES

    @property
    def is_plain_python(self) -> bool:
        """Its check needs neither PyTorch nor Triton."""
        return self.is_step or self.is_policy

    @property
    def is_op(self) -> bool:
        return not (self.is_plain_python or self.is_speed)

    @property
    def is_own(self) -> bool:
        """An instructor wrote it, in a folder outside this package."""
        return self.assignment == "ours"

    @property
    def is_practice(self) -> bool:
        """The handout has this exercise for the sake of its lessons, and the course gives no points for it."""
        return self.name in FOR_PRACTICE

    @property
    def is_speed(self) -> bool:
        """A speed exercise has no file of its own. The student makes the files of other exercises faster."""
        return bool(self.targets)

    @property
    def ops(self) -> list[str]:
        """The ops that a speed exercise has targets for."""
        return [target.op for target in self.targets]

    @property
    def modules(self) -> list[str]:
        """The names of the student's files that hold the work. The first one comes from a template."""
        return list(dict.fromkeys([*self.starts_from, *self.ops])) or [self.name]

    @property
    def answers(self) -> list[Path]:
        """The files of a speed exercise's worked answer. They are from `track`, which is laid over `example`."""
        stacks = ([self.home / backend / f"{op}.py" for backend in ("track", "example")] for op in self.ops)
        return [faster if faster.exists() else example for faster, example in stacks]

    @property
    def answer(self) -> Path:
        return self.home / (self.language.name if self.language else "example") / f"{self.name}.py"

    @property
    def template(self) -> Path:
        return self.home / "template" / (self.language.name if self.language else "") / f"{self.name}.py"

    @property
    def definition(self) -> Path:
        """The file that has an instructor's reference, cases and likely mistakes."""
        return self.home / f"{self.name}.py"

    @property
    def exists(self) -> bool:
        """A handout has only the templates."""
        if self.is_speed:
            return all(Exercise(name, self.home).exists for name in self.starts_from)
        return self.answer.exists() or self.template.exists()

    @property
    def step_cases(self) -> StepCases:
        """A first step's formula, cases and likely mistakes."""
        return STEPS[self.name]

    @property
    def op_cases(self) -> "OpCases":
        """An op's cases, tolerances and likely mistakes. Reading this adds an instructor's op to the table."""
        from hw_course.cases import TABLE
        from hw_course.check.own_cases import load_cases

        return load_cases(self.definition, frozenset(self.all_advice)) if self.is_own else TABLE[self.name]

    @property
    def all_advice(self) -> dict[str, str]:
        return SHARED_ADVICE["steps" if self.is_step else "policies" if self.is_policy else "kernels"] | self.advice

    def digest(self, file: Path) -> str:
        """A hash of all that a verdict depends on. `file` is any file of the student's folder."""
        of_files = digest_of(*(file.with_stem(name) for name in self.modules))
        return f"{of_files} {self.targets}" if self.is_speed else of_files

    def advice_on(self, mistake: Mistake) -> str:
        detail = f" ({mistake.detail})" if mistake.detail else ""
        return f"{mistake.name}{detail}. {self.all_advice[mistake.name]}"


def load_own_cases(exercises: Iterable[Exercise]) -> list["OpCases"]:
    """Add the instructor's ops to the table. An error in their files raises a `UserError`."""
    return [each.op_cases for each in exercises if each.is_own]
