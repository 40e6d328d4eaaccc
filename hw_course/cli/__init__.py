"""The `hw` command. This file imports almost nothing, so that `main` is running before anyone can press Ctrl-C."""

import faulthandler
import sys
from importlib import import_module
from io import TextIOWrapper
from typing import Any

INTERRUPTED = 130  # the usual exit code after Ctrl-C


def __getattr__(name: str) -> Any:
    """`run` and `app` are imported when they are first used."""
    if name not in ("run", "app"):
        raise AttributeError(name)
    return getattr(import_module("hw_course.cli.commands"), name)


def main() -> None:
    faulthandler.enable(all_threads=False)  # if a kernel crashes Python, this prints the line
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every Windows console has a Σ
    try:
        from hw_course.cli.commands import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
