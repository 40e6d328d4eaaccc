"""A call that gave a wrong result, as the finders of mistakes see it."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from torch import Tensor

from hw_course.cases.judge import reference_outputs
from hw_course.cases.table import Case, OpCases


@dataclass(frozen=True)
class Call:
    entry: OpCases
    case: Case
    given: dict[str, Any]  # the arguments by name, with their floats in fp64
    outputs: Sequence[Tensor]  # the student's
    not_finite: bool  # at least one wrong element is NaN or infinite
    blocks: Sequence[int]  # the block sizes that the kernel was seen to use
    matches: Callable[[Sequence[Tensor]], bool]

    def reference(self, **changes: Any) -> list[Tensor]:
        """The reference's outputs, with these arguments changed."""
        return reference_outputs(self.entry, tuple((self.given | changes).values()))

    def gave(self, *outputs: Tensor) -> bool:
        """Whether the student's outputs are these, within the op's tolerance. Later outputs may be left out."""
        return self.matches(outputs)

    def as_if(self, **changes: Any) -> bool:
        """Whether the student's outputs are the reference's, with these arguments changed."""
        return self.matches(self.reference(**changes))
