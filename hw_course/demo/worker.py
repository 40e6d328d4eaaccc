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

from hw_course.demo.workshop import Workshop
from hw_course.harness.child import Child, Progress, Stopped, default_timeout, ignore, warm_up
from hw_kernels.errors import UserError

T = TypeVar("T")

REFRESH_SECONDS = 0.1


@dataclass
class Status:
    stage: str
    draft: Any = None  # the part of its result that the job has published so far
    began: float = field(default_factory=time.monotonic)

    @property
    def seconds(self) -> float:
        return time.monotonic() - self.began


class Worker:
    def __init__(self, device: str | None = None, dtype: str | None = None, timeout: float | None = None) -> None:
        self.child, self.turn = Child(partial(Workshop, device, dtype)), threading.Lock()
        self.timeout = timeout or default_timeout(on_gpu=device != "cpu")
        warm_up()

    def run(self, job: Callable[..., T], *args: Any, show: Callable[[Status], None] = ignore) -> T:
        """Wait for the child to be free, and then call `job(workshop, *args)` in it.

        `show` is called many times a second. If it raises, as Streamlit does on a click or a closed tab, the job stops.
        """
        status = Status("Waiting for another run to finish")
        while not self.turn.acquire(timeout=REFRESH_SECONDS):
            show(status)
        try:
            status = Status("Starting")
            stage, draft = partial(setattr, status, "stage"), partial(setattr, status, "draft")
            self.child.progress = Progress(stage, draft=draft, wait=partial(show, status))
            return self.child.call(job, *args, seconds=self.timeout)
        except Stopped as error:
            raise UserError(f"{error}. The next run will load the weights again.") from error
        finally:
            self.turn.release()

    def close(self) -> None:
        self.child.close()
