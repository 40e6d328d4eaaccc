"""Files that a command writes at its end. What would stop that is found at its start, before minutes are spent."""

import os
from importlib.util import find_spec
from pathlib import Path

from hw_kernels.errors import UnavailableError, UserError


def check_destinations(*files: Path | None, source: Path | None = None) -> None:
    named = [file for file in files if file]
    for file in named:
        if sum(file.resolve() == other.resolve() for other in (*named, *filter(None, [source]))) > 1:
            raise UserError(f"{file} is named twice, so one would overwrite the other")
        if file.is_dir():
            raise UserError(f"{file} is a folder; name a file to write")
        if not file.parent.is_dir():
            raise UserError(f"{file}: there is no folder {file.parent}")
        if not os.access(file if file.exists() else file.parent, os.W_OK):
            raise UserError(f"{file}: it cannot be written")


def can_draw_charts() -> bool:
    return bool(find_spec("altair") and find_spec("vl_convert"))


def check_charts() -> None:
    if not can_draw_charts():
        raise UnavailableError("--report draws with altair and vl-convert-python; install them, or use --json")


def save(file: Path, text: str, encoding: str = "utf-8") -> None:
    try:
        file.write_text(text, encoding=encoding, newline="")
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
