"""hw doctor"""

from dataclasses import asdict

from hw_course.cli import options
from hw_course.cli.output import print_json, show_parts
from hw_course.reports.document import Column, Span, Table

COLUMNS = [
    Column("", "name", is_label=True),
    Column("", "works", lambda works: Span("yes", "good") if works else Span("no", "warning"), is_label=True),
    Column("", lambda finding: "\n".join(filter(None, (finding.detail, finding.advice))), is_label=True),
]


def doctor(as_json: options.Json = False) -> None:
    """Say what is installed, what works on this machine, and what to do about the rest."""
    from hw_course.doctor import examine

    findings = examine()
    if as_json:
        print_json([asdict(finding) for finding in findings])
    else:
        show_parts(Table(findings, COLUMNS))
