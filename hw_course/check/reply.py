"""What the student's process sends back. It holds only tensors and plain values, so reading it runs no code."""

from dataclasses import dataclass, field
from typing import Any, Literal

import torch
from torch import Tensor


@dataclass(frozen=True)
class Violation:
    """A broken launcher rule. It fails an op even where the values are right."""

    mistake: str
    seen: str


@dataclass(frozen=True)
class Fault:
    """What stopped a call."""

    kind: Literal["load", "store", "race", "error", "died", "unavailable"]
    seen: str
    traceback: str | None = None
    reason: str = ""  # the exception's own words
    line: str = ""  # the student's code that raised it
    unmasked: bool = False  # the access is to a tail that no mask covers
    contiguous: bool = False  # the tensor that it overran is contiguous
    mistake: str | None = None  # what the error itself shows
    number: int | None = None  # of the line in the exercise's file, if the cause cannot be in another line
    refused: bool = False  # an assertion of the student's own, or a block too large for Triton
    needs_gpu: bool = False  # inline assembly, for one, cannot be interpreted


@dataclass
class Reply:
    outputs: list[Tensor] = field(default_factory=list)
    unwritten: list[Tensor] = field(default_factory=list)
    violation: Violation | None = None
    fault: Fault | None = None
    cut_short: bool = False  # the call needed more loads and stores than the question allowed
    launches: int = 0
    from_kernels: bool = True
    repeats_itself: bool = False
    evidence: dict[str, Any] = field(default_factory=dict)

    @property
    def died(self) -> bool:
        return self.fault is not None and self.fault.kind == "died"


# `torch.load` refuses any other class, and these three run no code when they are made.
torch.serialization.add_safe_globals([Reply, Fault, Violation])
