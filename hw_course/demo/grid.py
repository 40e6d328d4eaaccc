"""The grid of layers × ops, in which a click gives a cell, a row or a column to a backend."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from hw_course.compare.swaps import Place, plan_from_grid
from hw_kernels.backends import open_backend
from hw_kernels.errors import UsageError
from hw_kernels.plan import Ops
from scratch_reference import OPS


@dataclass
class Grid:
    tables: Sequence[Ops]
    baseline: str
    choices: dict[Place, str] = field(default_factory=dict)

    @property
    def ops(self) -> list[str]:
        """The columns: parts first, and then their fusions."""
        return [op for op in OPS if any(op in table.slots for table in self.tables)]

    @property
    def plan(self) -> str:
        return plan_from_grid(self.baseline, self.tables, self.choices)

    def paint(self, backend: str, scope: str | None = None, op: str | None = None) -> None:
        """With no op, a whole row; with no scope, a whole column. To paint the same again is to undo it."""
        places = [
            (table.scope, each)
            for table in self.tables
            for each in table.slots
            if scope in (None, table.scope) and op in (None, each)
        ]
        source = open_backend(backend)
        possible = [place for place in places if place[1] in source.finished]
        if not possible:
            wanted = f"{op}.py" if op else f"op that {scope} calls"
            todo = op in source.unfinished
            raise UsageError(
                f"{wanted} in {backend} still has a TODO" if todo else f"{backend} has no finished {wanted}"
            )

        if backend == self.baseline or all(self.choices.get(place) == backend for place in possible):
            self.choices = {place: chosen for place, chosen in self.choices.items() if place not in possible}
        else:
            self.choices |= dict.fromkeys(possible, backend)
