"""A result belongs to its inputs: every argument of its jobs, and the contents of the kernel files that they run."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from torch import Tensor

from hw_course.check.sources import digest_of
from hw_course.demo.plans import own_files

Call = tuple[Any, ...]  # a job, a model's name, a plan, and then the job's other arguments


@dataclass
class Outcome:
    """What one call gave: a value or an error, and the warnings on the way."""

    value: Any = None
    error: str | None = None
    warnings: list[str] = field(default_factory=list)


class Run:
    """One press of a button. It notes its inputs before it starts, so a file that is saved meanwhile outdates it."""

    def __init__(self, calls: Sequence[Call]) -> None:
        self.arguments = [[x.numpy().tobytes() if isinstance(x, Tensor) else x for x in call] for call in calls]
        self.files = {file: digest_of(file) for _, _, plan, *_ in calls for file in own_files(plan)}
        self.outcomes: list[Outcome] = []

    def why_not_shown(self, wanted: "Run") -> str | None:
        """Why this run is not the answer to the inputs that are on the page now, if it is not."""
        if len(self.outcomes) < len(self.arguments):
            return "The last run was stopped before it ended."
        if self.arguments != wanted.arguments:
            return "Your choices have changed since the last run."
        if self.files != wanted.files:
            return "A kernel file has changed since the last run."
        return None
