"""CSV with plain numbers, and text that no spreadsheet will run."""

import csv
import io
from collections.abc import Sequence
from typing import Any

STARTS_A_FORMULA = ("=", "+", "-", "@")


def as_csv(records: Sequence[dict[str, Any]], keys: Sequence[str] = ()) -> str:
    """By default, only the columns in which some record has a value."""
    keys = keys or [key for key in records[0] if any(record[key] not in (None, []) for record in records)]
    writer = csv.writer(text := io.StringIO(), quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n")
    writer.writerow(map(as_cell, keys))
    writer.writerows([as_cell(record[key]) for key in keys] for record in records)
    return text.getvalue()


def as_cell(value: Any) -> Any:
    if isinstance(value, float):
        return float(f"{value:.6g}")
    if isinstance(value, list):
        value = "; ".join(value)
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(STARTS_A_FORMULA) else value
