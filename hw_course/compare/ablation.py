"""The child's part of a comparison: it holds the baseline, and measures one swap at a time against it.

A swap is the baseline with one op, or one layer, taken from another plan. A cell is one op in one layer. Changing one
thing at a time, to see what that thing does, is called an ablation.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from copy import copy
from pathlib import Path

from hw_course.compare.plan_under_test import PlanUnderTest
from hw_course.compare.result import Cell, Trial
from hw_course.compare.script import Script
from hw_course.compare.swaps import Swap, shortest_scopes
from hw_course.compare.timeline import write_trace
from hw_course.harness.machine import Ceilings
from hw_course.harness.model_workload import ModelWorkload
from hw_course.harness.timing import Timing, time_in_turn
from hw_course.reports.report import FAIL, NOT_RUN, PASS
from scratch_reference import OPS

# The interpreter's pace on one core. A matrix product has a few large programs, and most other ops have one per row.
MATRIX_BYTES_PER_S, ROW_BYTES_PER_S = 40e6, 8e6


class Ablation:
    """Only the baseline stays from row to row, so memory does not grow with the number of swaps."""

    def __init__(
        self, workload: ModelWorkload, baseline: str, graphs: bool, rounds: int, ceilings: Ceilings | None
    ) -> None:
        self.workload, self.rounds = workload.load(), rounds
        self.script = Script(workload, graphs, ceilings)  # the same inputs and tokens, for every plan
        self.base = PlanUnderTest(self.script, baseline)

    def try_swap(self, swap: Swap) -> tuple[Trial, list[Cell]]:
        """Swapping one part of a fusion, such as the softmax in attention, splits that fusion into its parts.

        That cost is not the swapped kernel's fault. So a swap is compared with its control, which is the baseline
        with the same fusions split. `swap.undone` lists those fusions.
        """
        base, ours = self.base, PlanUnderTest(self.script, swap.plan, swap.places)
        control = PlanUnderTest(self.script, swap.control) if swap.undone else base
        timings = self._time(base, control, ours) if self.workload.on_gpu else {}

        row = ours.row(swap.name)
        row.undone = swap.undone
        row.routing_agreement = ours.probe.routes.agreement(base.probe.routes)  # do tokens keep their experts?
        if row.wer is not None and base.scores.wer is not None:
            row.wer_change = row.wer - base.scores.wer
        if row.perplexity is not None and base.scores.perplexity is not None:
            row.perplexity_change = row.perplexity - base.scores.perplexity
        if timings:
            own, fusion = timings[ours].minus(timings[control]), timings[control].minus(timings[base])
            row.own_change_ms, row.noise_ms, row.verdict = own.ms, own.noise_ms, own.verdict
            row.change_ms, row.fusion_change_ms = own.ms + fusion.ms, fusion.ms if swap.undone else None
        else:
            ours_moved, control_moved, base_moved = (each.probe.traffic.nbytes for each in (ours, control, base))
            row.own_change_bytes = ours_moved - control_moved
            row.fusion_change_bytes = control_moved - base_moved if swap.undone else None

        swapped = [cell for cell in ours.cells.values() if cell.swapped]
        for cell in swapped:
            if before := control.cells.get((cell.scope, cell.op)):
                cell.baseline_kernel_ms, cell.baseline_bytes_moved = before.kernel_ms, before.bytes_moved
        summarise_cells(row, swap, swapped)
        return row, list(ours.cells.values())

    def interpreter_seconds(self, swaps: Iterable[Swap]) -> float:
        """A rough guess at how long these swaps take without a GPU, from the bytes that their ops must move."""
        cells = (cell for swap in swaps for place, cell in self.base.cells.items() if place in swap.places)
        return sum(cell.least_bytes / (MATRIX_BYTES_PER_S if cell.flops else ROW_BYTES_PER_S) for cell in cells)

    def baseline_row(self) -> Trial:
        if self.workload.on_gpu and not self.base.runs_ms:  # no swap was timed in this process
            self._time(self.base)
        row = self.base.row("baseline")
        row.floor_share = floor_share(self.base.cells.values())
        return row

    def try_in(self, baseline: str, swap: Swap) -> list[Trial]:
        """Make a swap in another baseline, such as `library`. Return that baseline's row, and the swap's row."""
        other = copy(self)
        other.base = PlanUnderTest(self.script, baseline)
        row, _ = other.try_swap(swap)
        return [other.baseline_row(), row]

    def trace(self, plan: str, file: Path) -> None:
        write_trace(self.script.in_ranges(plan), self.workload.on_gpu, file)

    def _time(self, *plans: PlanUnderTest) -> dict[PlanUnderTest, Timing]:
        timings = time_in_turn({plan: plan.run for plan in plans}, self.workload.weights.device, self.rounds)
        for plan, timing in timings.items():
            plan.runs_ms += timing.runs_ms
        return timings


def summarise_cells(row: Trial, swap: Swap, swapped: list[Cell]) -> None:
    """Fill in the row's fields that follow from its swapped cells."""
    row.floor_share = floor_share(swapped)
    row.op_error = max((cell.error for cell in swapped if cell.error is not None), default=None)
    if faults := list(describe_wrong(swapped)):
        row.status, row.failures = FAIL, faults + row.failures
    uncalled = {op for _, op in swap.places} - {cell.op for cell in swapped}
    row.never_called = [op for op in OPS if op in uncalled]
    if row.never_called and not swapped and row.status == PASS:
        row.status = NOT_RUN


def floor_share(cells: Iterable[Cell]) -> float | None:
    """The least time that the card needs for these cells, divided by the time that they took.

    The time of a fusion that calls other ops includes their time. So it is left out, unless only such fusions are here.
    """
    cells = list(cells)
    cells = [cell for cell in cells if not cell.has_parts] or cells
    taken = sum(cell.kernel_ms or 0 for cell in cells)
    return sum(cell.floor_ms or 0 for cell in cells) / taken if taken else None


def describe_wrong(cells: Iterable[Cell]) -> Iterator[str]:
    by_op: dict[str, list[Cell]] = defaultdict(list)
    for cell in cells:
        if cell.wrong:
            by_op[cell.op].append(cell)
    for op, wrong in by_op.items():
        worst = max(wrong, key=lambda cell: cell.error or 0)
        where = ", ".join(shortest_scopes([cell.scope for cell in wrong], ()))
        yield f"{op} is wrong in {where}: its error is {worst.error:.2g}, over the limit of {worst.error_limit:.2g}"
