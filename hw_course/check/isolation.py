"""A process for one exercise, so that a kernel that crashes, hangs or eats memory takes nothing else with it.

It keeps honest mistakes and easy tricks away from the verdict. It is no sandbox: the code runs as the user.
"""

import io
import multiprocessing
import os
import signal
import sys
import threading
import time
import traceback
from contextlib import suppress
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any, Self, cast

import psutil
import torch

from hw_course.check import forkserver
from hw_course.check.attempt import Attempts
from hw_course.check.exercise import Exercise
from hw_course.check.reply import Fault, Reply
from hw_kernels.errors import UnavailableError, UserError

GRACE_SECONDS = 3  # after the time limit, for the process to say which line it was on


class Isolated:
    """Calls the methods of an `Attempts` that lives in another process."""

    def __init__(self, kernels: str, exercise: Exercise, memory_gb: float, kind: type[Attempts] = Attempts) -> None:
        self.memory_gb = memory_gb
        self.pipe, far_end = multiprocessing.Pipe()
        self.process = forkserver.start(_serve, far_end, kind, kernels, exercise)
        far_end.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self._kill()
        self.process.join()
        self.pipe.close()

    def ask(self, method: str, *args: Any, seconds: float) -> Reply:
        deadline = time.monotonic() + seconds + GRACE_SECONDS
        try:
            self.pipe.send((method, args, seconds))
            while not self.pipe.poll(0.02):
                if time.monotonic() > deadline:
                    return self._stopped(f"It was still running after {seconds:g} s, and was stopped")
                if self._memory() > self.memory_gb * 2**30:
                    return self._stopped(f"It took more than {self.memory_gb:g} GB of memory, and was stopped")
            return torch.load(io.BytesIO(self.pipe.recv_bytes()), weights_only=True)
        except (EOFError, OSError):
            self.process.join(GRACE_SECONDS)
            code = self.process.exitcode or 0
            return self._stopped(f"It crashed Python ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})")

    def _memory(self) -> int:
        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0

    def _stopped(self, reason: str) -> Reply:
        self._kill()
        return Reply(fault=Fault("died", reason))

    def _kill(self) -> None:
        """With whatever it has started."""
        self.process.kill()
        with suppress(ProcessLookupError):
            os.killpg(cast(int, self.process.pid), signal.SIGKILL)


class OutOfTime(BaseException):
    """Not an `Exception`, so that it passes through the student's handlers."""


def _end_with(parent: BaseProcess) -> None:
    """A checker that is killed cannot stop a kernel that hangs."""
    parent.join()
    os.killpg(0, signal.SIGKILL)


def _serve(pipe: Connection, kind: type[Attempts], kernels: str, exercise: Exercise) -> None:
    import resource

    def out_of_time(*_: Any) -> None:
        raise OutOfTime

    os.setsid()  # a group of its own, which also puts it out of the reach of Ctrl-C
    threading.Thread(target=_end_with, args=[multiprocessing.parent_process()], daemon=True).start()
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    signal.signal(signal.SIGALRM, out_of_time)
    for stream in (1, 2):  # printing and breakpoints are for --debug
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    sys.breakpointhook = lambda *args, **kwargs: None
    torch.set_num_threads(1)

    attempts = None
    while True:
        method, args, seconds = pipe.recv()
        signal.setitimer(signal.ITIMER_REAL, seconds)
        try:
            attempts = attempts or kind(kernels, exercise)
            reply = Reply() if method == "load" else getattr(attempts, method)(*args)
        except OutOfTime as error:
            file = f"{exercise.name}.py"
            own = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).name == file]
            where = f", at {file}:{own[-1].lineno}, `{own[-1].line}`" if own else ""
            reply = Reply(fault=Fault("died", f"It was still running after {seconds:g} s{where}, and was stopped"))
        except UserError as error:
            trace = "".join(traceback.format_exception(error.__cause__ or error))
            fault = Fault("unavailable" if isinstance(error, UnavailableError) else "error", str(error), trace)
            reply = Reply(fault=fault)
        signal.setitimer(signal.ITIMER_REAL, 0)
        torch.save(reply, buffer := io.BytesIO())
        pipe.send_bytes(buffer.getbuffer())
