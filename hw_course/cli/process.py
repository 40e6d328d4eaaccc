"""How the process of `hw` meets a crash, an old console and Ctrl-C. A notebook that calls `run` gets none of this."""

import faulthandler
import os
import signal
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from io import TextIOWrapper
from types import FrameType

from hw_course.cli import INTERRUPTED

SHOW_CURSOR = b"\x1b[?25h\n"  # a progress line hides the cursor


@contextmanager
def as_a_command() -> Iterator[None]:
    faulthandler.enable(all_threads=False)  # if a kernel crashes Python, this prints the line
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # not every Windows console has a Σ
    if signal.getsignal(signal.SIGINT) is signal.SIG_IGN:  # a shell asks this of a job in the background
        yield
        return
    signal.signal(signal.SIGINT, on_ctrl_c)
    sys.unraisablehook = on_lost_error
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, lambda *_: end_now())  # while Python shuts down, nothing could catch an exception


def on_ctrl_c(number: int, frame: FrameType | None) -> None:
    """A library that is being imported may swallow a KeyboardInterrupt, or turn it into another error."""
    while frame:
        if frame.f_code.co_filename.startswith("<frozen importlib"):
            end_now()
        frame = frame.f_back
    raise KeyboardInterrupt


def on_lost_error(lost: "sys.UnraisableHookArgs") -> None:
    """Python prints an exception that is raised in a `__del__` method, and goes on. After Ctrl-C it must not."""
    if lost.exc_type is KeyboardInterrupt:
        end_now()
    sys.__unraisablehook__(lost)


def end_now() -> None:
    """Each child process ends by itself when its parent has gone."""
    try:
        if os.isatty(2):
            os.write(2, SHOW_CURSOR)
        sys.stdout.flush()
    finally:
        os._exit(INTERRUPTED)
