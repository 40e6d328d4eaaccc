"""The record that every measuring command returns."""

import math
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from typing import Any, Generic, TypeVar

R = TypeVar("R")

SCHEMA = 1
PASS, FAIL, TODO = "PASS", "FAIL", "TODO"
NOT_RUN = "NOT RUN"  # in place of PASS, where none of the swapped kernels was called


@dataclass
class Report(Generic[R]):
    """A row for each thing that was measured. A command adds its own fields in a subclass."""

    machine: dict[str, Any]
    rows: list[R]

    @property
    def exit_code(self) -> int:
        statuses = {vars(row)["status"] for row in self.rows}
        return 1 if FAIL in statuses else 2 if TODO in statuses else 0

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **asdict(self, dict_factory=json_object)}

    def csv_records(self) -> list[dict[str, Any]]:
        return [vars(row) for row in self.rows]


def json_object(fields: Iterable[tuple[str, Any]]) -> dict[str, Any]:
    """Leave out the fields that do not apply. JSON has no NaN, so a number that is not finite becomes null."""

    def rounded(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return float(f"{value:.6g}") if math.isfinite(value) else None

    return {key: rounded(value) for key, value in fields if isinstance(value, float) or value not in (None, [], {})}
