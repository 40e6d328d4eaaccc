"""hw doctor"""

from dataclasses import asdict

from rich.table import Table
from rich.text import Text

from hw_course.cli import options
from hw_course.cli.output import console, print_json


def doctor(as_json: options.Json = False) -> None:
    """Say what is installed, what works on this machine, and what to do about the rest."""
    from hw_course.doctor import examine

    findings = examine()
    if as_json:
        print_json([asdict(finding) for finding in findings])
        return
    table = Table(box=None, show_header=False)
    for finding in findings:
        mark = Text("yes", "green") if finding.works else Text("no", "yellow")
        table.add_row(finding.name, mark, "\n".join(filter(None, (finding.detail, finding.advice))))
    console().print(table)
