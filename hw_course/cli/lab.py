"""hw lab"""

from collections.abc import Callable
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

from rich import box
from rich.table import Table
from typer import Argument

from hw_course.cli import options
from hw_course.cli.output import console, print_json, working
from hw_kernels.edition import require_answers

if TYPE_CHECKING:
    from hw_course.labs.experiment import LabReport

NO_TIMES = "These are counts: without a GPU, nothing was run."


class Lab(StrEnum):
    matmul = "matmul"
    fusion = "fusion"
    launches = "launches"
    languages = "languages"


def lab(
    name: Annotated[
        Lab, Argument(help="The matmul ladder, what fusion saves, what a launch costs, or other languages.")
    ],
    device: options.Device = None,
    as_json: options.Json = False,
) -> int:
    """Run one of the course's labs on this machine."""
    require_answers("`hw lab`")
    from hw_kernels.backends import open_backend

    open_backend("example")  # says so, if there is no Triton
    from hw_course.labs.experiment import run_lab
    from hw_course.labs.ways import LABS

    with working() as activity:
        activity.stage(f"The {name} lab")
        report = run_lab(name.value, LABS[name], device)
    if as_json:
        print_json(report.as_json())
    else:
        show(report)
    return report.exit_code


def show(report: "LabReport") -> None:
    from hw_course.compare.columns import duration, size

    columns: dict[str, tuple[str, Callable[[float], str]]] = {
        "launches": ("launches", str),
        "bytes_moved": ("bytes moved", size),
        "flops_per_byte": ("FLOPs a byte", "{:.1f}".format),
        "time_us": ("time", lambda us: duration(us / 1e3)),
        "tflop_per_s": ("TFLOP/s", "{:,.1f}".format),
        "status": ("result", str),
    }
    shown = {key: column for key, column in columns.items() if any(getattr(row, key) for row in report.rows)}
    table = Table("way", box=box.SIMPLE_HEAD, show_edge=False)
    for heading, _ in shown.values():
        table.add_column(heading, justify="right")
    for row in report.rows:
        figures = (form(value) if (value := getattr(row, key)) else "" for key, (_, form) in shown.items())
        table.add_row(row.name, *figures)
    console().print(table)
    console().print(f"On the {report.machine['device']}." if "time_us" in shown else NO_TIMES, style="dim")
