"""What a sweep finds. docs/sweep.md defines each field. A field that does not apply is None."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hw_course.reports.report import Report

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
    """The result of one config. If the op launches several kernels, each resource is the largest among them."""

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
    predicted_us: float | None = None  # without a GPU, in place of the three fields above
    limit: str | None = None

    @property
    def ranked_us(self) -> float | None:
        return self.time_us or self.predicted_us


@dataclass
class Sweep(Report[Outcome]):
    """The rows that are OK come first, from the fastest to the slowest."""

    command: str
    op: str
    kernels: str
    case: str
    shapes: list[list[int]]
    dtype: str
    card: str
    timed: bool
    notes: list[str]

    @property
    def present(self) -> Outcome:
        return next(row for row in self.rows if row.present)

    @property
    def fastest(self) -> Outcome | None:
        return self.rows[0] if self.rows[0].ranked_us else None

    @property
    def exit_code(self) -> int:
        """Only the student's own config must work. The other configs are experiments, and may fail."""
        return int(self.present.status != OK)

    def csv_records(self) -> list[dict[str, Any]]:
        """Each block size gets a column of its own."""
        source, records = {"op": self.op, "case": self.case, "card": self.card}, []
        for row in map(asdict, self.rows):
            config = row.pop("config")
            records.append(config.pop("blocks") | config | row | source)
        return records
