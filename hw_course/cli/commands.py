"""The subcommands of `hw`. Each imports what is heavy only when it runs, so that `hw --help` answers at once."""

from collections.abc import Sequence
from importlib.util import find_spec

import typer

from hw_course.cli.bench import bench
from hw_course.cli.check import check
from hw_course.cli.compare import compare
from hw_course.cli.demo import demo
from hw_course.cli.doctor import doctor
from hw_course.cli.explain import explain
from hw_course.cli.generate import generate
from hw_course.cli.grade import grade
from hw_course.cli.handout import handout
from hw_course.cli.init import init
from hw_course.cli.lab import lab
from hw_course.cli.output import complain
from hw_course.cli.profile import profile
from hw_course.cli.sweep import sweep
from hw_course.cli.train import train
from hw_course.cli.transcribe import transcribe
from hw_kernels.errors import UnavailableError, UserError, out_of_memory

app = typer.Typer(
    help="Write Triton kernels, and swap them into a speech recogniser and a language model.",
    add_completion=False,
    pretty_exceptions_enable=False,
)
for command in (
    init, check, explain, profile, bench, compare, sweep, lab, transcribe, generate, train, demo, doctor, handout, grade
):  # fmt: skip
    app.command()(command)


def run(arguments: Sequence[str]) -> int:
    """Run one command, and return its exit code. A user's mistake gets one line, never a traceback."""
    try:
        return int(app(list(arguments) or ["--help"], prog_name="hw", standalone_mode=False) or 0)
    except UserError as error:
        complain(str(error))
        return error.exit_code
    except ModuleNotFoundError as error:
        library = (error.name or "hw_course").partition(".")[0]
        if library.startswith("hw_") or find_spec(library):
            raise
        complain(f"this needs {library}, which is not installed; docs/setup.md says how to install it")
        return UnavailableError.exit_code
    except Exception as error:
        if hasattr(error, "format_message"):  # a usage error; its class is private to typer
            complain(error.format_message())
            return 2
        if memory_error := out_of_memory(error):
            complain(str(memory_error))
            return memory_error.exit_code
        raise
