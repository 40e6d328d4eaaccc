"""The grid of layers × ops, in which a click gives a cell, a row or a column to a backend."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

from hw_course.compare.swaps import Place, plan_from_grid
from hw_kernels.backends import open_backend
from hw_kernels.errors import UsageError
from hw_kernels.plan import Ops
from scratch_reference import OPS

Click = tuple[str, str | None, str | None]  # a backend, a scope and an op


@dataclass
class Grid:
    tables: Sequence[Ops]
    baseline: str
    choices: dict[Place, str] = field(default_factory=dict)
    covered: dict[Click, dict[Place, str]] = field(default_factory=dict)  # the choices that each click painted over

    @property
    def ops(self) -> list[str]:
        """The columns: parts first, and then their fusions."""
        return [op for op in OPS if any(op in table.slots for table in self.tables)]

    @property
    def usable(self) -> dict[Place, str]:
        """The choices that can run now. A cell whose file is gone or unfinished waits until the file is back."""
        finished = defaultdict[str, frozenset[str]](frozenset)
        for backend in set(self.choices.values()) - {self.baseline}:
            with suppress(UsageError):  # the folder is gone, or has no kernel left
                finished[backend] = open_backend(backend).finished
        return {(scope, op): backend for (scope, op), backend in self.choices.items() if op in finished[backend]}

    @property
    def plan(self) -> str:
        return plan_from_grid(self.baseline, self.tables, self.usable)

    def paint(self, backend: str, scope: str | None = None, op: str | None = None) -> None:
        """With no op, a whole row; with no scope, a whole column. The same click again brings back what was there."""
        source = open_backend(backend)
        places = [
            (table.scope, each)
            for table in self.tables
            for each in table.slots
            if scope in (None, table.scope) and op in (None, each) and each in source.finished
        ]
        if not places:
            if op in source.unfinished:
                raise UsageError(f"{op}.py in {backend} still has a TODO. Finish it, or swap in another backend.")
            wanted = f"{op}.py" if op else f"op that {scope} calls"
            raise UsageError(f"{backend} has no finished {wanted}. Write it, or swap in another backend.")

        before = {place: self.choices.pop(place) for place in places if place in self.choices}
        if all(before.get(place, self.baseline) == backend for place in places):
            self.choices |= self.covered.pop((backend, scope, op), {})
        else:
            self.covered[backend, scope, op] = before
            self.choices |= dict.fromkeys(places if backend != self.baseline else (), backend)

    def clear(self) -> None:
        self.choices, self.covered = {}, {}
