"""A comparison as CSV, under the names that the JSON has."""

from dataclasses import asdict

from hw_course.compare.result import Comparison
from hw_course.reports.spreadsheet import as_csv


def report_csv(comparison: Comparison) -> str:
    """A line for each row of the ablation table. Each says where it is from, so that files can be joined."""
    source = {"model": comparison.model, "device": comparison.machine["device"], "mode": comparison.mode}
    return as_csv([asdict(row) | source for row in comparison.rows])
