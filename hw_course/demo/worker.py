"""Runs the page's jobs in one child, one job at a time.

The child keeps the weights between jobs. A kernel that crashes or hangs costs one reload of the weights, and the page
stays up.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

from hw_course.demo.workshop import INTERPRETING, Workshop
from hw_course.harness.child import Child, Progress, Stopped, default_timeout, ignore, warm_up
from hw_kernels.errors import UserError

T = TypeVar("T")

REFRESH_SECONDS = 0.1
LONG_CALL_SECONDS, LONGEST_CALL_SECONDS = 20, 150


@dataclass
class Status:
    stage: str
    draft: Any = None  # the part of its result that the job has published so far
    began: float = field(default_factory=time.monotonic)
    stage_began: float = field(default_factory=time.monotonic)

    def begin(self, stage: str) -> None:
        self.stage, self.stage_began = stage, time.monotonic()

    @property
    def call_seconds(self) -> float:
        """How long the interpreter has been in its present call of an op."""
        return time.monotonic() - self.stage_began if self.stage.startswith(INTERPRETING) else 0

    def __str__(self) -> str:
        line = f"{self.stage} … {time.monotonic() - self.began:.0f} s"
        if self.call_seconds > LONG_CALL_SECONDS:
            return f"{line}. This one call is taking long. If a loop in your file may never end, press Stop."
        return line


class Worker:
    def __init__(self, device: str | None = None, dtype: str | None = None, timeout: float | None = None) -> None:
        self.child, self.turn = Child(partial(Workshop, device, dtype)), threading.Lock()
        self.timeout = timeout or default_timeout(on_gpu=device != "cpu")
        warm_up()

    def run(self, job: Callable[..., T], *args: Any, show: Callable[[Status], None] = ignore) -> T:
        """Wait for the child to be free, and then call `job(workshop, *args)` in it.

        `show` is called many times a second. If it raises, as Streamlit does on a click or a closed tab, the job stops.
        """

        def wait() -> None:
            show(status)
            if status.call_seconds > LONGEST_CALL_SECONDS:  # a loop of launches makes progress, and may still never end
                raise UserError(
                    f"{status.stage} took over {LONGEST_CALL_SECONDS} s, and was stopped. "
                    "Look for a loop that never ends, or for a grid that is far too large."
                )

        status = Status("Waiting for another run to finish")
        while not self.turn.acquire(timeout=REFRESH_SECONDS):
            show(status)
        try:
            status = Status("Starting")
            draft = partial(setattr, status, "draft")
            self.child.progress = Progress(status.begin, draft=draft, wait=wait)
            return self.child.call(job, *args, seconds=self.timeout)
        except Stopped as error:
            raise UserError(f"{error}. The next run will load the weights again.") from error
        finally:
            self.turn.release()

    def close(self) -> None:
        self.child.close()
