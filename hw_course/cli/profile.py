"""hw profile"""

from typing import Annotated

from typer import Argument, Option

from hw_course.cli import options
from hw_course.cli.output import console, print_json, working
from hw_course.harness.child import warm_up
from hw_course.reports.terminal import show
from hw_kernels.errors import UnavailableError
from hw_kernels.files import DEFAULT_FOLDER, has_triton


def profile(
    op: Annotated[str, Argument(help="The op to profile, such as linear.", show_default=False)],
    kernels: options.Folder = DEFAULT_FOLDER,
    card: Annotated[str | None, Option(help=f"{options.CARDS}.", show_default="your GPU, or else h100")] = None,
    case: options.Case = None,
    timeout: Annotated[float, Option(min=0.1, max=86400, help="Seconds before the kernel is stopped.")] = 120,
    device: options.Device = None,
    dtype: Annotated[str | None, Option(help="fp32, bf16 or fp16.", show_default="bf16; for a T4, fp16")] = None,
    as_json: options.Json = False,
) -> int:
    """Predict how long one op of yours takes on a GPU, what limits it, and what to change."""
    if not has_triton():
        raise UnavailableError("this needs Triton, which is not installed (it is for Linux)")
    warm_up()
    from hw_course.profile import run
    from hw_course.profile.columns import profile_document

    with working() as activity:
        found = run.profile(
            op, kernels, card=card, case=case, device=device, dtype=dtype, seconds=timeout, stage=activity.stage
        )
    if as_json:
        print_json(found.as_json())
    else:
        show(profile_document(found), console())
    return found.exit_code
