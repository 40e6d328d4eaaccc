"""Results as CSV: plain numbers under the names that the JSON has, and text that no spreadsheet will run."""

import csv
import io
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from hw_course.compare.result import Comparison

STARTS_A_FORMULA = ("=", "+", "-", "@")


def report_csv(comparison: Comparison) -> str:
    """A line for each row of the ablation table. Each says where it is from, so that files can be joined."""
    source = {"model": comparison.model, "device": comparison.machine["device"], "mode": comparison.mode}
    return as_csv([asdict(row) | source for row in comparison.rows])


def as_csv(records: Sequence[dict[str, Any]]) -> str:
    """Only the columns in which some record has a value."""
    keys = [key for key in records[0] if any(record[key] not in (None, []) for record in records)]
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(field, keys))
    writer.writerows([field(record[key]) for key in keys] for record in records)
    return text.getvalue()


def field(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if isinstance(value, list):
        value = "; ".join(value)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(STARTS_A_FORMULA) else value
