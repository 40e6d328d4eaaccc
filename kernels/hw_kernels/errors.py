"""Errors that the user has to fix. Each is shown as one line, and sets the exit code."""

import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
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


class KernelError(UserError):
    """A student's code failed: it could not be imported, or it raised an error, crashed or hung."""


_listener: ContextVar[Callable[[str], None] | None] = ContextVar("listener", default=None)


def warn(problem: str) -> None:
    """Tell the user of a problem that does not stop the work."""
    if listener := _listener.get():
        listener(problem)
    else:
        print(f"warning: {problem}", file=sys.stderr)


@contextmanager
def warnings_to(listener: Callable[[str], None]) -> Iterator[None]:
    """Hand this thread's warnings to `listener`, in place of the terminal."""
    token = _listener.set(listener)
    try:
        yield
    finally:
        _listener.reset(token)


def first_line(error: BaseException) -> str:
    return str(error).strip().partition("\n")[0]


def out_of_memory(error: BaseException) -> UnavailableError | None:
    """The error to show, if this error is PyTorch's way of saying that the GPU or the machine is out of memory."""
    if "out of memory" in str(error) or "can't allocate memory" in str(error):
        return UnavailableError("out of memory: try a smaller --batch, a shorter input or a smaller model")
    return None


def suggest(name: str, known: Iterable[str], otherwise: str | None = None) -> str:
    """The end of a message about a misspelt `name`: the nearest known one, or else, by default, all."""
    choices = list(dict.fromkeys(known))
    if nearest := get_close_matches(name, choices, n=1):
        return f"did you mean '{nearest[0]}'?"
    return otherwise or f"choose from {', '.join(choices)}"
