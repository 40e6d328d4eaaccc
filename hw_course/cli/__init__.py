"""The `hw` command. This file imports nothing slow, so that `main` is running before anyone can press Ctrl-C."""

import sys

TYPE_CHECKING = False  # even `typing` takes a moment to import
if TYPE_CHECKING:
    from typing import Any

INTERRUPTED = 130  # the usual exit code after Ctrl-C


def __getattr__(name: str) -> "Any":
    """`run` and `app` are imported when they are first used."""
    if name not in ("run", "app"):
        raise AttributeError(name)
    from hw_course.cli import commands

    return getattr(commands, name)


def main() -> None:
    try:
        from hw_course.cli.process import as_a_command

        with as_a_command():
            from hw_course.cli.commands import run

            sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        sys.exit(INTERRUPTED)
