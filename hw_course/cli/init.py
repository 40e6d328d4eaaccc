"""hw init"""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from hw_course.check.course import course_in
from hw_course.check.templates import copy_templates
from hw_kernels.errors import UnavailableError, UsageError, suggest
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.languages import LANGUAGES


def init(
    folder: Annotated[
        Path | None, Argument(help="Where your kernels are to live.", show_default=f"{DEFAULT_FOLDER}, or my_LANGUAGE")
    ] = None,
    language: Annotated[str, Option(help=f"triton, {', '.join(LANGUAGES)}.")] = "triton",
) -> None:
    """Copy the templates. No work is overwritten; run again, it adds only the exercises that are missing or empty."""
    if language not in ("triton", *LANGUAGES):
        raise UsageError(f"there is no language '{language}'; {suggest(language, ['triton', *LANGUAGES])}")
    other = LANGUAGES.get(language)
    if other and not course_in(other):
        raise UnavailableError(f"this course sets no exercise that there is in {other.title}")
    folder = folder or Path(f"my_{language}" if other else DEFAULT_FOLDER)
    added = copy_templates(folder, other)
    kept = len(course_in(other)) - len(added)
    left = f", and left the {kept} that {'was' if kept == 1 else 'were'} there" if kept else ""
    print(f"Added {len(added)} exercise{'' if len(added) == 1 else 's'} to {folder}{left}.")
    option = f" --kernels {quote(str(folder))}" if folder != Path(DEFAULT_FOLDER) else ""
    print(f"Next: open {added[0]}, and run `hw check {added[0].stem}{option}`." if added else f"Next: hw check{option}")
