"""Faults that are the user's to fix. Each is shown as one line, and sets the exit code."""

from collections.abc import Iterable
from difflib import get_close_matches


class UserError(Exception):
    """A wrong result, something that does not load, or bad input."""

    exit_code = 1


class UsageError(UserError):
    """A request that makes no sense, or that needs unfinished work."""

    exit_code = 2


class UnavailableError(UserError):
    """Something that this machine cannot do."""

    exit_code = 3


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The end of a message about a misspelt `name`: the nearest known one, or else, by default, all."""
    choices = list(dict.fromkeys(known))
    if nearest := get_close_matches(name, choices, n=1):
        return f"did you mean '{nearest[0]}'?"
    return otherwise or f"choose from {', '.join(choices)}"
