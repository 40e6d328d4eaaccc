"""hw sweep"""

import shlex
import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.files import check_charts, check_destinations, save
from hw_course.cli.output import console, print_json, working
from hw_course.harness.child import warm_up
from hw_course.reports.spreadsheet import as_csv
from hw_course.reports.terminal import show
from hw_kernels.errors import UnavailableError
from hw_kernels.files import DEFAULT_FOLDER, has_triton


def sweep(
    op: Annotated[str, Argument(help="The op to sweep, such as linear.", show_default=False)],
    kernels: options.Folder = DEFAULT_FOLDER,
    case: options.Case = None,
    blocks: Annotated[
        list[str] | None,
        Option(
            help="32,64 for every block, or BLOCK_M=32,64 for one; give it again for more.", show_default="near yours"
        ),
    ] = None,
    warps: Annotated[str | None, Option(help="Such as 4,8.", show_default="4,8 for a matmul, or 1 to 16")] = None,
    stages: Annotated[str | None, Option(help="Such as 2,3.", show_default="2,3,4 for a matmul, or yours")] = None,
    card: Annotated[str | None, Option(help=f"Without a GPU: {options.CARDS}.", show_default="rtx4090")] = None,
    timeout: Annotated[float, Option(min=0.1, max=86400, help="Seconds for each config.")] = 120,
    device: options.Device = None,
    dtype: Annotated[str | None, Option(help="fp32, bf16 or fp16.", show_default="bf16")] = None,
    report: Annotated[Path | None, Option(help="Write the chart and the table, as HTML.")] = None,
    csv: Annotated[Path | None, Option(help="Write the table for a spreadsheet.")] = None,
    as_json: options.Json = False,
) -> int:
    """Time one op of yours, or predict its time, over block sizes, warps and stages: at most 200 configs."""
    check_destinations(report, csv)
    if report:
        check_charts()
    if not has_triton():
        raise UnavailableError("this needs Triton, which is not installed (it is for Linux)")
    warm_up()
    from hw_course.sweep.columns import sweep_document
    from hw_course.sweep.configs import parse_space
    from hw_course.sweep.run import sweep_tiles

    space, command = parse_space(blocks or (), warps, stages), shlex.join(["hw", *sys.argv[1:]])
    with working() as activity:
        found = sweep_tiles(
            op, kernels, space,
            case=case, card=card, device=device, dtype=dtype, seconds=timeout, command=command, stage=activity.stage,
        )  # fmt: skip
    if as_json:
        print_json(found.as_json())
    else:
        show(sweep_document(found), console())
    if report:
        from hw_course.sweep.page import sweep_html

        save(report, sweep_html(found))
    if csv:
        save(csv, as_csv(found.csv_records()))
    return found.exit_code
