"""Runs jobs in another process, one at a time.

That process keeps the weights between jobs. A kernel that crashes it, hangs it or ruins its CUDA context costs one
reload of the weights, and never the page. It is no sandbox: the code runs as the user.
"""

import os
import pickle
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from queue import Empty, SimpleQueue
from typing import IO, Any, TypeVar

from hw_kernels.errors import UserError

T = TypeVar("T")

HEARTBEAT = 0.1  # seconds between looks at a job
GRACE_SECONDS = 10.0  # for a cancelled job to stop by itself, and so spare the weights
ENDINGS = ("done", "failed", "ruined", "died")  # each job sends one of these last


@dataclass
class Status:
    stage: str
    draft: Any = None  # as much of its result as the job has published
    seconds: float = 0.0


Show = Callable[[Status], None]


class Worker:
    def __init__(self, device: str | None = None, dtype: str | None = None) -> None:
        self.device, self.dtype, self.turn = device, dtype, threading.Lock()
        self._start()

    def run(self, job: Callable[..., T], *args: Any, show: Show = lambda status: None) -> T:
        """Call `job(workshop, *args)` over there, once its turn has come.

        `show` is called at every heartbeat. If it raises, as Streamlit does on a click or a closed tab, the job stops.
        """
        asked = time.monotonic()
        while not self.turn.acquire(timeout=HEARTBEAT):
            show(Status("Waiting for another run to finish", seconds=time.monotonic() - asked))
        try:
            ending, value = self._follow(job, args, show)
            if ending in ("ruined", "died"):
                self.close()
        finally:
            self.turn.release()

        if ending == "done":
            return value
        if ending == "died":
            value = f"The run crashed Python ({signal.strsignal(-value) if value < 0 else f'exit code {value}'})."
        raise UserError(value if ending == "failed" else f"{value} The next run will load the weights again.")

    def close(self) -> None:
        self.process.kill()
        self.process.wait()

    def _start(self) -> None:
        self.process = subprocess.Popen(
            [sys.executable, "-P", "-m", "hw_course.demo.workshop"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        )
        self.inbox: SimpleQueue[tuple[str, Any]] = SimpleQueue()
        threading.Thread(target=collect_replies, args=(self.process, self.inbox), daemon=True).start()
        self._send((self.device, self.dtype))

    def _follow(self, job: Callable[..., Any], args: tuple[Any, ...], show: Show) -> tuple[str, Any]:
        if self.process.poll() is not None:
            self._start()
        status, began, kind = Status("Starting"), time.monotonic(), ""
        self._send((job, args))
        try:
            while True:
                kind, value = self._receive(HEARTBEAT)
                if kind in ENDINGS:
                    return kind, value
                if kind:
                    setattr(status, kind, value)
                if self.inbox.empty():
                    status.seconds = time.monotonic() - began
                    show(status)
        finally:
            if kind not in ENDINGS:
                self._cancel()

    def _cancel(self) -> None:
        self._send(None)
        deadline, kind = time.monotonic() + GRACE_SECONDS, ""
        while kind not in ENDINGS and time.monotonic() < deadline:
            kind, _ = self._receive(HEARTBEAT)
        if kind not in ("done", "failed"):
            self.close()

    def _send(self, message: Any) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):  # the inbox will say that it died
            send(self.process.stdin, message)

    def _receive(self, seconds: float) -> tuple[str, Any]:
        try:
            return self.inbox.get(timeout=seconds)
        except Empty:
            return "", None


def send(pipe: IO[bytes], message: Any) -> None:
    pipe.write(pickle.dumps(message))
    pipe.flush()


def collect_replies(process: subprocess.Popen[bytes], inbox: SimpleQueue[tuple[str, Any]]) -> None:
    assert process.stdout
    with process.stdout, suppress(EOFError, pickle.UnpicklingError):
        while True:
            inbox.put(pickle.load(process.stdout))
    inbox.put(("died", process.wait()))
