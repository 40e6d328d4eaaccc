"""One row of a comparison: a swap, measured beside the baseline."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from hw_course.bench.report import NOT_RUN
from hw_course.compare.contender import Contender
from hw_course.compare.race import difference, race
from hw_course.compare.result import Cell, Trial
from hw_course.compare.swaps import Swap, shortest_scopes
from scratch_reference import OPS


def try_swap(base: Contender, swap: Swap, rounds: int) -> tuple[Trial, list[Cell]]:
    """The swap's own cost is counted from its control, which has lost the same fusions and nothing else."""
    workload = base.workload
    ours = Contender(workload, swap.plan, swap.places)
    control = Contender(workload, swap.control) if swap.undone else base
    if workload.on_gpu:
        times = race({each: each.run for each in (base, control, ours)}, workload.device, rounds)
        for each in times:
            each.times += times[each]

    row = ours.row(swap.name)
    row.undone, row.routing_agreement = swap.undone, ours.probe.routes.agreement(base.probe.routes)
    if row.wer is not None and base.scores.wer is not None:
        row.wer_change = row.wer - base.scores.wer
    if row.perplexity is not None and base.scores.perplexity is not None:
        row.perplexity_change = row.perplexity - base.scores.perplexity
    if workload.on_gpu:
        own, fusion = difference(times[ours], times[control]), difference(times[control], times[base])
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
    row.floor_share = floor_share(swapped)
    row.op_error = max((cell.error for cell in swapped if cell.error is not None), default=None)
    if faults := list(describe_wrong(swapped)):
        row.status, row.failures = "FAIL", faults + row.failures
    uncalled = {op for _, op in swap.places} - {cell.op for cell in swapped}
    row.never_called = [op for op in OPS if op in uncalled]
    if row.never_called and not swapped and row.status == "PASS":
        row.status = NOT_RUN
    return row, list(ours.cells.values())


def floor_share(cells: Iterable[Cell]) -> float | None:
    """Of the cells together. One that is made of others counts only if they are not there."""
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
