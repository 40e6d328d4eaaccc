"""hw init"""

from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument

from hw_course.check.course import DEFAULT_FOLDER, course
from hw_course.check.templates import copy_templates


def init(folder: Annotated[Path, Argument(help="Where your kernels are to live.")] = Path(DEFAULT_FOLDER)) -> None:
    """Copy the templates. Nothing is overwritten; run again, it adds only the exercises that are missing."""
    added = copy_templates(folder)
    kept = len(course()) - len(added)
    left = f", and left the {kept} that {'was' if kept == 1 else 'were'} there" * bool(kept)
    print(f"Added {len(added)} exercise{'s' * (len(added) != 1)} to {folder}{left}.")
    option = f" --kernels {quote(str(folder))}" * (folder != Path(DEFAULT_FOLDER))
    print(f"Next: open {added[0]}, and run `hw check {added[0].stem}{option}`." if added else f"Next: hw check{option}")
