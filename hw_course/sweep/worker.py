"""Configs are tried in another process. A stray write ruins a process's GPU context, and a compiler can hang or abort.

After any such error the process is replaced, and the sweep goes on.
"""

import multiprocessing
import os
import signal
from multiprocessing.connection import Connection
from multiprocessing.process import BaseProcess

from hw_course.check import forkserver
from hw_course.sweep.result import ERROR, Config, Outcome
from hw_course.sweep.trial import Subject, trials_of
from hw_kernels.errors import UserError


class Worker:
    def __init__(self, subject: Subject, seconds: float) -> None:
        self.subject, self.seconds = subject, seconds
        self.process: BaseProcess | None = None

    def outcome(self, config: Config) -> Outcome:
        if self.process is None:
            self._start()
        try:
            self.pipe.send(config)
            finished = self.pipe.poll(self.seconds)
            outcome = self.pipe.recv() if finished else Outcome(config, status=ERROR, reason=self._too_slow)
        except (EOFError, OSError):
            outcome = Outcome(config, status=ERROR, reason="it crashed Python")
        if outcome.status == ERROR:
            self.close()
        return outcome

    def close(self) -> None:
        if self.process:
            self.process.kill()
            self.process.join()
            self.pipe.close()
            self.process = None

    @property
    def _too_slow(self) -> str:
        return f"it was still compiling or running after {self.seconds:g} s"

    def _start(self) -> None:
        self.pipe, far_end = multiprocessing.Pipe()
        self.process = forkserver.start(_serve, far_end, self.subject)
        far_end.close()
        try:
            complaint = self.pipe.recv()
        except EOFError:
            complaint = UserError(f"Python crashed while it loaded {self.subject.op} from {self.subject.kernels}")
        if complaint:
            raise complaint


def _serve(pipe: Connection, subject: Subject) -> None:
    """Say why the op cannot be tried, or None; then answer each config with its outcome."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    for stream in (1, 2):  # a compiler that fails prints pages
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream)
    try:
        trials = trials_of(subject)
    except Exception as error:
        pipe.send(error if isinstance(error, UserError) else RuntimeError(f"{type(error).__name__}: {error}"))
        return
    pipe.send(None)
    while True:
        pipe.send(trials.outcome(pipe.recv()))
