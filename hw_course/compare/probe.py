"""Look at every call of one run: the least work that it could do and, where it is swapped in, its own error.

In 16 bits, any change of kernel changes the logits a little, and that noise hides a small bug. So each swapped call is
compared with the reference on the same inputs. The bug then shows clearly, and in its own layer.
"""

import math
import statistics
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hw_course.cases import TABLE, Case
from hw_course.cases.costs import least_work
from hw_course.cases.judge import changed_inputs, copies, misfit, outputs_of, reference_outputs, wrong_elements
from hw_course.cases.table import Arguments, OpCases, working_dtype
from hw_course.compare.result import Cell
from hw_course.compare.routing import RouteLog
from hw_course.compare.swaps import Place
from hw_course.compare.traffic import Traffic
from hw_kernels.errors import KernelError
from hw_kernels.plan import UNFUSED, Slot
from scratch_reference import Op

SAMPLES = 5  # calls of each shape whose error is taken; their median ignores a near-tie that went the other way
WORST = 1e3  # stands for the error of a result that is not a number
LEAST_LIMIT = 1e-9  # an op that must be exact still needs a limit to divide by

LeastWork = dict[tuple[str, str, Any], tuple[float, float]]  # a scope, an op and its shapes -> bytes and FLOPs


@dataclass
class Calls:
    """A slot's calls with arguments of one shape."""

    least_bytes: float
    flops: float
    count: int = 0
    errors: list[tuple[float, float]] = field(default_factory=list)  # each with its limit


@dataclass
class Tally:
    by_shape: dict[Any, Calls] = field(default_factory=dict)
    launches: int = 0
    bytes_moved: int = 0
    has_parts: bool = False


class Probe:
    """A plan's watcher. A fusion's figures include those of the parts that it calls."""

    def __init__(self, swapped: Collection[Place], known: LeastWork) -> None:
        self.swapped, self.known, self.traffic = swapped, known, Traffic()
        self.routes = RouteLog(self.traffic.aside)
        self.tallies: dict[Slot, Tally] = defaultdict(Tally)
        self.calls = 0

    def __call__(self, slot: Slot, op: Op) -> Op:
        entry, traffic = TABLE[slot.op], self.traffic
        judged = (slot.scope, slot.op) in self.swapped and slot.backend not in ("torch", UNFUSED)

        def probed(*args: Any, **kwargs: Any) -> Any:
            arguments, tally = entry.positional(*args, **kwargs), self.tallies[slot]
            shape = tuple(x.shape for x in arguments if isinstance(x, Tensor))
            with traffic.aside():
                if (key := (slot.scope, slot.op, shape)) not in self.known:
                    self.known[key] = least_work(slot.op, arguments)
                calls = tally.by_shape.setdefault(shape, Calls(*self.known[key]))
                before = copies(arguments) if judged and calls.count < SAMPLES else None

            self.calls += 1
            number, launches, nbytes = self.calls, traffic.launches, traffic.nbytes
            result = op(*args, **kwargs)
            calls.count += 1
            tally.launches += traffic.launches - launches
            tally.bytes_moved += traffic.nbytes - nbytes
            tally.has_parts |= self.calls > number

            if before is not None:
                with traffic.aside():
                    if changed := restore_inputs(entry, arguments, before):
                        raise KernelError(f"{slot.op} in {slot.scope} writes to its input `{changed}`")
                    outputs = outputs_of(entry, result, arguments)
                    if fault := misfit(entry, outputs, before):
                        raise KernelError(f"{slot.op} in {slot.scope}: {fault}")
                    calls.errors.append(error_and_limit(entry, outputs, before))
            return result

        return self.routes(slot, probed)

    def cells(self) -> Iterator[Cell]:
        for slot, tally in self.tallies.items():
            groups = tally.by_shape.values()
            cell = Cell(
                slot.scope, slot.op, slot.backend, (slot.scope, slot.op) in self.swapped,
                calls=sum(calls.count for calls in groups),
                launches=tally.launches,
                flops=sum(calls.count * calls.flops for calls in groups),
                least_bytes=sum(calls.count * calls.least_bytes for calls in groups),
                has_parts=tally.has_parts,
                bytes_moved=tally.bytes_moved,
            )  # fmt: skip
            if typical := [statistics.median_low(calls.errors) for calls in groups if calls.errors]:
                cell.error, cell.error_limit = max(typical, key=lambda pair: pair[0] / pair[1])
            yield cell


def restore_inputs(entry: OpCases, arguments: Arguments, before: Arguments) -> str | None:
    """Every row shares the weights, so undo any stray write. Returns the name of an input that had one."""
    changed = changed_inputs(entry, arguments, before)
    for index in changed:
        arguments[index].copy_(before[index])
    return entry.parameters[changed[0]] if changed else None


def error_and_limit(entry: OpCases, outputs: Sequence[Tensor], arguments: Arguments) -> tuple[float, float]:
    """The limit is half of what the checker allows a single element or, if more, three times torch's own error."""
    dtype = working_dtype(arguments)
    wide = torch.float64 if dtype == torch.float32 else torch.float32
    exact = entry.settle(reference_outputs(entry, arguments, wide), *arguments)
    tolerance = entry.tolerance(Case("any"), dtype)
    ours, torchs = (
        max(map(partial(relative_error, tolerance=tolerance), entry.settle(each, *arguments), exact))
        for each in (outputs, reference_outputs(entry, arguments))
    )
    return ours, max(tolerance / 2, 3 * torchs, LEAST_LIMIT)


def relative_error(actual: Tensor, exact: Tensor, tolerance: float = 0) -> float:
    """‖actual − exact‖ / ‖exact‖; of integers or fp8, the share that is wrong. A cache's unused rows may hold NaN."""
    if not exact.is_floating_point() or exact.itemsize == 1:
        return wrong_elements(actual, exact, tolerance).float().mean().item()
    actual, exact = actual.double(), exact.double()
    same = (actual == exact) | (actual.isnan() & exact.isnan())
    size = exact.where(exact.isfinite(), 0).norm().clamp(min=1e-30)
    error = ((actual - exact).where(~same, 0).norm() / size).item()
    return min(error, WORST) if math.isfinite(error) else WORST
