"""A sweep as CSV."""

from dataclasses import asdict

from hw_course.reports.spreadsheet import as_csv
from hw_course.sweep.result import Sweep


def sweep_csv(sweep: Sweep) -> str:
    """A line for each config, and a column for each block."""
    source, records = {"op": sweep.op, "case": sweep.case, "card": sweep.card}, []
    for row in map(asdict, sweep.rows):
        config = row.pop("config")
        records.append(config.pop("blocks") | config | row | source)
    return as_csv(records)
