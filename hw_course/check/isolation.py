"""A process for one exercise, so that a kernel that crashes, hangs or eats memory takes nothing else with it.

It keeps honest mistakes and easy tricks away from the verdict. It is no sandbox: the code runs as the user.
"""

import io
import multiprocessing
import os
import signal
import sys
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Self

import psutil
import torch

from hw_course.check import forkserver
from hw_course.check.attempt import Answer, Attempts
from hw_kernels.errors import UnavailableError, UserError

MEMORY_LIMIT = 6 * 2**30
GRACE_SECONDS = 3  # after the time limit, for the process to say which line it was on


class Isolated:
    """Calls the methods of an `Attempts` that lives in another process."""

    def __init__(self, kernels: str, op: str) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self.process = forkserver.start(_serve, far_end, kernels, op)
        far_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.process.kill()
        self.process.join()
        self.pipe.close()

    def ask(self, method: str, *args: Any, seconds: float) -> Answer:
        deadline = time.monotonic() + seconds + GRACE_SECONDS
        try:
            self.pipe.send((method, args, seconds))
            while not self.pipe.poll(0.02):
                if time.monotonic() > deadline:
                    return self._stopped(f"It was still running after {seconds:g} s, and was stopped")
                if self._memory() > MEMORY_LIMIT:
                    return self._stopped(f"It took more than {MEMORY_LIMIT >> 30} GB of memory, and was stopped")
            return Answer(**torch.load(io.BytesIO(self.pipe.recv_bytes()), weights_only=True))
        except (EOFError, OSError):
            self.process.join(GRACE_SECONDS)
            code = self.process.exitcode or 0
            return self._stopped(f"It crashed Python ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})")

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0

    def _stopped(self, reason: str) -> Answer:
        self.process.kill()
        return Answer(fault=("died", reason))


class OutOfTime(BaseException):
    """Not an `Exception`, so that it passes through the student's handlers."""


def _serve(pipe: Connection, kernels: str, op: str) -> None:
    import resource

    def out_of_time(*_: Any) -> None:
        raise OutOfTime

    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, out_of_time)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stream in (1, 2):  # printing and breakpoints are for --debug
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.breakpointhook = lambda *args, **kwargs: None
    torch.set_num_threads(1)

    attempts = None
    while True:
        method, args, seconds = pipe.recv()
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            attempts = attempts or Attempts(kernels, op)
            reply = {} if method == "load" else getattr(attempts, method)(*args)
        except OutOfTime as error:
            own = [
                frame
                for frame in traceback.extract_tb(error.__traceback__)
                if frame.filename.endswith(f"{os.sep}{op}.py")
            ]
            where = f", at {op}.py:{own[-1].lineno}, `{own[-1].line}`" if own else ""
            reply = {"fault": ("died", f"It was still running after {seconds:g} s{where}, and was stopped")}
        except UserError as error:
            kind = "unavailable" if isinstance(error, UnavailableError) else "error"
            reply = {
                "fault": (kind, str(error)),
                "traceback": "".join(traceback.format_exception(error.__cause__ or error)),
            }
        signal.setitimer(signal.ITIMER_REAL, 0)
        torch.save(reply, buffer := io.BytesIO())
        pipe.send_bytes(buffer.getbuffer())
