"""What is run when one op is measured alone. `model_workload` is the same for a whole model."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import torch

from hw_course.cases import TABLE, Case, OpCases
from hw_course.cases.costs import least_work
from hw_course.cases.judge import is_right, outputs_of
from hw_course.cases.table import Arguments
from hw_course.harness.machine import Ceilings
from hw_course.harness.timing import RepeatedCalls, Timing
from hw_kernels.errors import UsageError, suggest
from hw_llm_decode.loading import choose_device
from scratch_reference import Op

SCOPE = "decoder.0"  # a plan for one op is read as it would be in this layer
CACHE_BYTES = 2**27  # more than any GPU's L2 cache
MOST_SETS = 24


@dataclass(frozen=True)
class OpWorkload:
    """One case of one op. It holds no tensors, so it can be sent to a child, which builds the same arguments."""

    op: str
    case: Case
    dtype: torch.dtype
    seed: int = 0
    device: str = "cpu"

    @property
    def entry(self) -> OpCases:
        return TABLE[self.op]

    @property
    def tolerance(self) -> float:
        return self.entry.tolerance(self.case, self.dtype)

    @property
    def shapes(self) -> list[list[int]]:
        arguments = self.entry.blank_arguments(self.case, self.dtype)
        return [list(x.shape) for x in arguments if isinstance(x, torch.Tensor)]

    @cached_property
    def least_work(self) -> tuple[float, float]:
        """The bytes that any kernel must move, and the FLOPs that it must do."""
        return least_work(self.op, self.arguments())

    def floor_us(self, ceilings: Ceilings) -> float:
        return 1e3 * ceilings.floor_ms(*self.least_work, self.arguments()[0])

    def arguments(self) -> Arguments:
        return self.entry.arguments(self.case, self.dtype, torch.device(self.device), self.seed)

    def argument_sets(self, count: int | None = None) -> list[Arguments]:
        """Different inputs, by default so many that each has left the GPU's cache before its turn comes again."""
        choose_device(self.device)  # Triton launches on the current GPU
        if count is None:
            count = 1 if self.device == "cpu" else min(int(CACHE_BYTES / self.least_work[0]) + 1, MOST_SETS)
        return [replace(self, seed=self.seed + number).arguments() for number in range(count)]

    def is_right(self, result: Any, arguments: Arguments) -> bool:
        """`result` is what a call returned for `arguments`. The call may have written to a cache among them."""
        return is_right(self.entry, outputs_of(self.entry, result, arguments), self.arguments(), self.tolerance)

    def time(self, op: Op, graphed: bool = True, sets: list[Arguments] | None = None) -> tuple[Timing, bool]:
        """The time of one call, and whether the timed call gave the right result."""
        calls = RepeatedCalls(op, sets or self.argument_sets(), graphed)
        return calls.time(), self.is_right(calls.results[0], calls.sets[0])


def choose_case(op: str, name: str | None) -> Case:
    """By default, the first case at a model's size. A decode step comes last, because it has few rows to tile."""
    if op not in TABLE:
        raise UsageError(f"there is no op '{op}'; {suggest(op, TABLE, '`hw check --list` has them all')}")
    cases = {case.name: case for case in TABLE[op].cases}
    large = [case for case in cases.values() if case.model_sized]
    if name is None:
        return min(large, key=lambda case: (case.benchmark_only, case.decode))
    if name not in cases:
        raise UsageError(f"{op} has no case '{name}'; choose from {', '.join(repr(case.name) for case in large)}")
    return cases[name]
