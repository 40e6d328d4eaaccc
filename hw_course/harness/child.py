"""Run code in a child process. If the code crashes, hangs or uses too much memory, only that one call fails.

>>> with Child() as child:
...     child.call(pow, 2, 10, seconds=5)
1024

A child is not a sandbox: its code has all the rights of the user. The module `in_child` is the child's end of the pipe.
"""

import math
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple, NoReturn, Self, TypeVar
from unittest.mock import patch

import hw_course
import hw_kernels
from hw_course.harness.in_child import CANCEL, ERRORS, WHERE, serve
from hw_kernels import pulse
from hw_kernels.errors import KernelError, warn

T = TypeVar("T")

POLL_SECONDS = 0.05
ANSWER_SECONDS = 2.0  # for a stuck child to say which line it is on
CANCEL_SECONDS = 10.0  # for a cancelled call to stop by itself, so that the child keeps what it has loaded
# The last message of each call is one of these. After an error the child can go on, but after a fatal one it cannot.
ENDINGS = ("result", "error", "fatal")

_starting = threading.Lock()


class Stopped(KernelError):
    """The child crashed or was killed. The next call starts a new child."""


class TracebackInChild(Exception):
    """The `__cause__` of an error that came from a child. Its text is the child's traceback."""


def ignore(*arguments: Any) -> None:
    pass


@dataclass(frozen=True)
class Progress:
    """The functions that hear how a call is going. The child calls the first three through `in_child.py`."""

    stage: Callable[[str], None] = ignore  # a new stage of the work has begun
    tick: Callable[[], None] = ignore  # a model has made one more step
    draft: Callable[[Any], None] = ignore  # a part of the result is ready
    wait: Callable[[], None] = ignore  # called whenever no message is waiting, so that a page can redraw itself


class Encoding(NamedTuple):
    """How the child's messages become bytes. Reading a pickle can run code, so the checker sends only data."""

    dumps: Callable[[Any], bytes] = pickle.dumps
    loads: Callable[[bytes], Any] = pickle.loads


@dataclass(eq=False)
class Child:
    """The process starts at the first call, and it is replaced after a crash."""

    setup: Callable[[], Any] | None = None  # runs once in each process; its result is every call's first argument
    progress: Progress | None = None  # without it, the child reports nothing and its prints are hidden
    memory_gb: float | None = None
    encoding: Encoding = Encoding()  # noqa: RUF009  (a tuple is immutable)
    needs_torch: bool = True  # if true, the child is forked from a process that has already imported torch
    process: Any = field(default=None, init=False)
    pipe: Any = field(default=None, init=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def start(self, seconds: float = math.inf) -> None:
        """Run `setup` now, so that its errors are not taken for the errors of a later call."""
        self.call(ignore, seconds=seconds)

    def call(self, function: Callable[..., T], *args: Any, seconds: float = math.inf) -> T:
        """Return the function's result, or raise its error as one of the `UserError` classes.

        `seconds` limits the whole call. For a child with `progress`, it limits only the time without any progress.
        """
        if self.process is None or not self.process.is_alive():
            self._start_process()
        try:
            self.pipe.send_bytes(pickle.dumps((function, args)))
            ending, value = self._follow(seconds)
        except (EOFError, OSError):
            self.process.join(ANSWER_SECONDS)
            code = self.process.exitcode or 0  # a negative code is the number of the signal that killed it
            self._stop(f"The code crashed Python ({signal.strsignal(-code) if code < 0 else f'exit code {code}'})")
        except (Stopped, KeyboardInterrupt):
            self.close()
            raise
        except BaseException:  # from `progress`, as when the user of the demo clicks on something else
            self._cancel()
            raise
        if ending == "result":
            return value
        kind, message, traceback = value
        if ending == "fatal":
            self._stop(message)
        raise ERRORS[kind](message) from TracebackInChild(traceback)

    def close(self) -> None:
        """Kill the child, and every process that it has started. `in_child.detach` put them all in one group."""
        if self.process is not None:
            self.process.kill()
            if sys.platform != "win32":
                with suppress(ProcessLookupError, PermissionError):
                    os.killpg(self.process.pid, signal.SIGKILL)
            self.process.join()
            self.pipe.close()
            self.process = None

    def _start_process(self) -> None:
        self.close()
        self.pipe, far_end = multiprocessing.Pipe()
        forked = self.needs_torch and sys.platform == "linux"
        context: Any = multiprocessing.get_context("forkserver" if forked else "spawn")
        if forked:
            warm_up()
        with _starting_python() as environment:
            silent = self.progress is None
            # A forked child has the fork server's environment, which may be out of date. So it is sent ours.
            arguments = far_end, pickle.dumps(self.setup), self.encoding.dumps, environment, silent
            process = context.Process(target=serve, name=__name__, args=arguments, daemon=True)
            process.start()
        far_end.close()
        self.process = process

    def _follow(self, seconds: float) -> tuple[str, Any]:
        """Pass on the child's progress until the call ends. The child's start-up does not count against the limit."""
        deadline = math.inf
        while True:
            pulse.beat()  # this process may itself be a child, and it is not stuck while it waits here
            kind, value = self._receive()
            if kind in ENDINGS:
                return kind, value
            # The child's first message starts the clock. With `progress`, every later message starts it again.
            if kind and (self.progress or deadline == math.inf):
                deadline = time.monotonic() + seconds
            if self.progress:
                if kind in ("stage", "tick", "draft"):
                    getattr(self.progress, kind)(*value)
                elif kind == "warning":
                    warn(value)
                if not self.pipe.poll():
                    self.progress.wait()
            if time.monotonic() > deadline:
                symptom = "made no progress for" if self.progress else "was still running after"
                self._stop(f"The code {symptom} {seconds:g} s{self._ask_where()}, and was stopped")
            if self.memory_gb and self._memory_bytes() > self.memory_gb * 2**30:
                self._stop(f"The code took more than {self.memory_gb:g} GB of memory, and was stopped")

    def _receive(self) -> tuple[str, Any]:
        """The next message. If no message comes soon, its kind is empty."""
        return self.encoding.loads(self.pipe.recv_bytes()) if self.pipe.poll(POLL_SECONDS) else ("", None)

    def _request(self, request: bytes, answers: tuple[str, ...], seconds: float) -> tuple[str, Any]:
        """Interrupt a call with a request, and wait for one of these kinds of message."""
        deadline = time.monotonic() + seconds
        with suppress(EOFError, OSError):
            self.pipe.send_bytes(request)
            while time.monotonic() < deadline:
                if (message := self._receive())[0] in answers:
                    return message
        return "", None

    def _ask_where(self) -> str:
        _, line = self._request(WHERE, ("where",), ANSWER_SECONDS)
        return f", at {line}" if line else ""

    def _cancel(self) -> None:
        ending, _ = self._request(CANCEL, ENDINGS, CANCEL_SECONDS)
        if ending not in ("result", "error"):
            self.close()

    def _memory_bytes(self) -> int:
        import psutil

        with suppress(psutil.Error):
            return int(psutil.Process(self.process.pid).memory_info().rss)
        return 0

    def _stop(self, reason: str) -> NoReturn:
        self.close()
        raise Stopped(reason) from None


def warm_up() -> None:
    """On Linux, start the process that children are forked from. It imports torch once, so that no child has to.

    This returns at once. Call it before you import torch, and the two imports run side by side.
    """
    if sys.platform == "linux":
        from multiprocessing import forkserver, resource_tracker

        forkserver.set_forkserver_preload(["hw_course.harness.preload"])
        with _starting_python():
            # A new process inherits blocked signals. So Ctrl-C cannot end the server's imports with a traceback.
            resource_tracker.ensure_running()  # first, because starting it unblocks Ctrl-C
            blocked = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
            try:
                forkserver.ensure_running()
            finally:
                signal.pthread_sigmask(signal.SIG_SETMASK, blocked)


@contextmanager
def _starting_python() -> Iterator[dict[str, str]]:
    """A new Python must find our packages. It must not import files from this directory, nor run our main file again.

    Yields the environment as it was.
    """
    with _starting:
        environment, main = dict(os.environ), sys.modules["__main__"]
        roots = [str(Path(package.__path__[0]).parent) for package in (hw_course, hw_kernels)]
        path = os.pathsep.join(filter(None, [*roots, environment.get("PYTHONPATH")]))
        sys.modules["__main__"] = ModuleType("__main__")  # multiprocessing would run the real one in the child
        try:
            # PYTHONSAFEPATH keeps the current directory off the import path. patch.dict restores the variables.
            with patch.dict(os.environ, PYTHONSAFEPATH="1", PYTHONPATH=path):
                yield environment
        finally:
            sys.modules["__main__"] = main


def default_timeout(on_gpu: bool) -> float:
    """How many seconds a model may go without progress. On a GPU, compiling one kernel can take minutes."""
    return 180 if on_gpu else 60


def kill_all_children() -> None:
    for process in multiprocessing.active_children():
        if process.name == __name__:
            process.kill()
