"""What a sweep finds. docs/sweep.md defines each field; those that do not apply are None."""

from dataclasses import dataclass, field
from typing import Any

from hw_course.bench.report import SCHEMA, as_json

OK, WRONG, DOES_NOT_FIT, ERROR = "ok", "wrong", "does not fit", "error"


@dataclass(frozen=True)
class Config:
    """Whatever is left out stays as the launcher has it."""

    blocks: dict[str, int] = field(default_factory=dict)
    warps: int | None = None
    stages: int | None = None

    def __str__(self) -> str:
        chosen = {**self.blocks, "num_warps": self.warps, "num_stages": self.stages}
        return ", ".join(f"{name}={value}" for name, value in chosen.items() if value)


@dataclass
class Outcome:
    """What came of one config. Where an op launches several kernels, the resources are the greediest one's."""

    config: Config
    present: bool = False  # the launcher's own choice
    status: str = OK
    reason: str | None = None
    launched: list[str] = field(default_factory=list)
    registers: int | None = None
    spilled_bytes: int | None = None
    shared_bytes: int | None = None
    time_us: float | None = None  # only if the status is OK
    spread: float | None = None
    floor_share: float | None = None


@dataclass(frozen=True)
class Sweep:
    machine: dict[str, Any]
    command: str
    op: str
    kernels: str
    case: str
    shapes: list[list[int]]
    dtype: str
    card: str
    timed: bool
    notes: list[str]
    rows: list[Outcome]  # those that are OK first, and the fastest of them first

    @property
    def present(self) -> Outcome:
        return next(row for row in self.rows if row.present)

    @property
    def fastest(self) -> Outcome | None:
        return self.rows[0] if self.rows[0].time_us else None

    @property
    def exit_code(self) -> int:
        """Other configs are there to be tried, and may fail."""
        return int(self.present.status != OK)

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **as_json(self)}
