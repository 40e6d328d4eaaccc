"""The cases that a first step is checked on, and the result of one case."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import isclose
from typing import Any

from hw_course.check.mistakes import Finder

Numbers = list[float]
NamedArguments = dict[str, Any]


@dataclass(frozen=True)
class StepCases:
    formula: Callable[..., Any]
    cases: dict[str, NamedArguments]
    mistakes: Sequence[Finder["StepResult"]]
    grid: Callable[..., int] | None = None  # the right grid, if the launch is part of the exercise


@dataclass
class StepResult:
    step: StepCases
    given: NamedArguments
    got: Any = None
    programs: int = 0
    error: str = ""  # for the student to read
    fault: str = ""  # for the checker to read: a `DeviceError`'s kind, another exception's type, or "no launch"
    line: str = ""  # the student's code that raised the error
    traceback: str | None = None

    @property
    def wanted(self) -> Any:
        return self.step.formula(**self.given)

    @property
    def right(self) -> bool:
        return not self.error and agree(self.got, self.wanted) and not self.extra_programs

    @property
    def extra_programs(self) -> int:
        """How many programs too many were launched, or too few if negative. It is 0 if the values are wrong."""
        grid = self.step.grid
        return self.programs - grid(**self.given) if grid and agree(self.got, self.wanted) else 0

    @property
    def unwritten(self) -> list[int]:
        return [i for i, value in enumerate(self.got) if value is None] if isinstance(self.got, list) else []

    def as_if(self, **changes: Any) -> bool:
        """Whether the result is the formula's, with these arguments changed."""
        try:
            return agree(self.got, self.step.formula(**self.given | changes))
        except (IndexError, ArithmeticError):
            return False


def agree(got: Any, wanted: Any, within: float = 1e-9) -> bool:
    if isinstance(wanted, list):
        same_length = isinstance(got, list) and len(got) == len(wanted)
        return same_length and all(agree(*pair, within) for pair in zip(got, wanted, strict=True))
    is_number = isinstance(got, int | float) and abs(got) < 1e300  # an int may be too large to be made a float
    return is_number and isclose(got, wanted, rel_tol=within, abs_tol=1e-12)
