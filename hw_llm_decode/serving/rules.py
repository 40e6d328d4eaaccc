"""What happens when a policy goes wrong: the server stops with one line, and does not hang or give wrong tokens."""

import sys
from collections.abc import Callable
from pathlib import Path
from types import FrameType
from typing import Any

from hw_kernels.errors import KernelError
from hw_kernels.files import describe, locate

MOST_LINES = 1_000_000  # in one call of a policy; a scheduler needs a few thousand


class BrokenRule(KernelError):
    """`mistake` is the name under which the exercise has advice, if the symptom shows which mistake it is."""

    def __init__(self, policy: str, seen: str, mistake: str | None = None) -> None:
        super().__init__(policy, seen, mistake)
        self.place, self.seen, self.mistake = f"{policy}.py", seen, mistake

    def __str__(self) -> str:
        return f"{self.place}: {self.seen}"


class Endless(BaseException):
    """This is not an `Exception`, so that an `except Exception` in the loop cannot catch it."""


def watched(function: Callable[..., Any], file: Path) -> Callable[..., Any]:
    """Count the lines that a function of a student's file runs, and give its errors their place in that file."""
    folder = file.parent.resolve()
    prefix, lines = str(folder), 0

    def count(frame: FrameType, event: str, argument: object) -> Any:
        nonlocal lines
        if (lines := lines + 1) > MOST_LINES:
            raise Endless
        return count if frame.f_code.co_filename.startswith(prefix) else None

    def call(*arguments: Any) -> Any:
        nonlocal lines
        if starts_counting := sys.gettrace() is None:  # otherwise a debugger, or an outer call, is watching
            lines = 0
            sys.settrace(count)
        try:
            return function(*arguments)
        except Endless as error:
            raise placed(BrokenRule(file.stem, "a loop does not end", "endless loop"), error) from error
        except BrokenRule as error:
            raise placed(error, error) from None
        except KernelError:
            raise
        except (Exception, SystemExit) as error:
            raise KernelError(describe(error, file)) from error
        finally:
            if starts_counting and sys.gettrace() is count:
                sys.settrace(None)

    def placed(rule: BrokenRule, error: BaseException) -> BrokenRule:
        if rule.place == file.name and (site := locate(error, folder)):
            rule.place, rule.seen = f"{site.file}:{site.line}", f"{rule.seen}, in `{site.code}`"
        return rule

    return call
