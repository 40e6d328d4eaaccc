"""hw lab"""

from enum import StrEnum
from typing import Annotated

from typer import Argument

from hw_course.cli import options
from hw_course.cli.output import print_json, show_parts, working
from hw_course.reports import units
from hw_course.reports.document import Column, Span, Table, status
from hw_kernels.edition import require_answers

NO_TIMES = "These are counts: without a GPU, nothing was run."
COLUMNS = [
    Column("way", "name", is_label=True),
    Column("launches", "launches"),
    Column("bytes moved", "bytes_moved", units.size),
    Column("FLOPs a byte", "flops_per_byte", "{:.1f}".format),
    Column("time", "time_us", units.microseconds),
    Column("TFLOP/s", "tflop_per_s", "{:,.1f}".format),
    Column("result", "status", status),
]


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
        gpu = report.machine["device"]
        show_parts(Table(report.rows, COLUMNS), Span(NO_TIMES if gpu == "cpu" else f"On the {gpu}.", "quiet"))
    return report.exit_code
