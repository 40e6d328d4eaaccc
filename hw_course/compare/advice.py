"""The three changes that would save most: time on a GPU, and bytes without one."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from shlex import join

from hw_course.compare.result import Advice, Cell, Comparison, Trial
from hw_course.reports.units import duration, size
from hw_kernels.plan import UNFUSED


def advise(comparison: Comparison, failed_ops: Sequence[str] = ()) -> list[Advice]:
    """Wrong kernels come first. Measured savings come before savings that are only an upper bound."""
    advisor = Advisor(comparison)
    chosen: dict[str, Advice] = {}
    if failed := [row.name for row in comparison.rows if row.status == "FAIL"]:
        wrong_ops = dict.fromkeys([*failed_ops, *(cell.op for cell in comparison.cells if cell.wrong)])
        names = wrong_ops or [name for name in failed if name != "all"] or ["the plan"]
        chosen[""] = Advice(f"Fix {', '.join(names)} first: the speed of a wrong kernel is worth nothing.")
    for kind in (advisor.measured(), advisor.predicted(), advisor.bounds()):
        for subject, advice in sorted(kind, key=lambda each: -(each[1].saves_ms or each[1].saves_bytes or 0)):
            chosen.setdefault(subject, advice)
    return list(chosen.values())[:3]


class Advisor:
    """Each piece of advice comes with its subject, so that nothing is advised twice."""

    def __init__(self, comparison: Comparison) -> None:
        self.comparison, self.timed = comparison, comparison.timed
        # A student can change only the swapped kernels. A cell that has parts gets no advice, because its parts get it.
        swapped = (cell for cell in comparison.cells if cell.swapped and cell.backend not in ("torch", UNFUSED))
        self.kernels = [cell for cell in swapped if not cell.has_parts]

    def measured(self) -> Iterator[tuple[str, Advice]]:
        baseline, *rows = self.comparison.rows
        for row in rows:
            if row.name == "all" and len(rows) > 1:
                continue
            own, fusion = (
                (row.own_change_ms, row.fusion_change_ms)
                if self.timed
                else (row.own_change_bytes, row.fusion_change_bytes)
            )
            noise = (row.noise_ms if self.timed else (baseline.bytes_moved or 0) / 100) or 0
            if own and own > noise:
                subject, what = self.costliest(row)
                yield subject, self.saving(own, f"Make {what} as {'fast' if self.timed else 'frugal'} as the baseline")
            if fusion and fusion > noise:
                fusions = " and ".join(row.undone)
                yield fusions, self.saving(fusion, f"Fuse {fusions} again, which swapping {row.name} undid")

    def predicted(self) -> Iterator[tuple[str, Advice]]:
        """The ops that take at least a tenth of the swapped ops' predicted time, from the longest down."""
        whole, times = self.comparison.rows[-1], defaultdict[tuple[str, str], float](float)
        for cell in self.kernels:
            if cell.op not in whole.never_called:
                times[cell.op, cell.backend] += cell.predicted_ms or 0
        for (op, backend), ms in sorted(times.items(), key=lambda each: -each[1]):
            if whole.predicted_ms and ms >= sum(times.values()) / 10 > 0:
                taken = f"{op} ({backend}) is predicted to take {duration(ms)} of {duration(whole.predicted_ms)}"
                command = join(["hw", "profile", op, "--kernels", backend])
                yield command, Advice(f"{taken}. `{command}` says what limits it.")

    def bounds(self) -> Iterator[tuple[str, Advice]]:
        """A swapped op cannot beat its floor."""
        cells: dict[tuple[str, str], list[Cell]] = defaultdict(list)
        for cell in self.kernels:
            cells[cell.op, cell.backend].append(cell)
        for (op, backend), own in cells.items():
            taken = sum((cell.kernel_ms if self.timed else cell.bytes_moved) or 0 for cell in own)
            least = sum((cell.floor_ms if self.timed else cell.least_bytes) or 0 for cell in own)
            if taken > 1.1 * least > 0:
                change = (
                    f"Bring {op} ({backend}) from {least / taken:.0%} of the roofline towards it"
                    if self.timed
                    else f"Have {op} ({backend}) move each byte once, not {taken / least:.1f} times"
                )
                yield op, self.saving(taken - least, change, "at most ")

    def costliest(self, row: Trial) -> tuple[str, str]:
        """The advice for an op's row is about that op. For a layer's row, it is about the op that adds most."""
        cells = [cell for cell in self.comparison.cells if cell.swapped and row.name in (cell.scope, cell.op, "all")]
        cell = max(cells, key=lambda cell: (not cell.has_parts, cell.added), default=None)
        if cell is None:
            return row.name, row.name
        if row.name == cell.scope:
            return row.name, f"{row.name}, above all its {cell.op} ({cell.backend}),"
        mostly = len(cells) > 1 and cell.added > sum(each.added for each in cells) / 2 > 0
        return cell.op, f"{cell.op} ({cell.backend})" + (f", above all in {cell.scope}," if mostly else "")

    def saving(self, amount: float, change: str, bound: str = "") -> Advice:
        if self.timed:
            return Advice(f"{change}: saves {bound}{duration(amount)}.", saves_ms=amount)
        return Advice(f"{change}: saves {bound}{size(amount)}.", saves_bytes=amount)
