"""The time that a plain comparison may take without a GPU. Whatever does not fit is left out, with a note."""

import math
import time

from hw_course.harness.child import Stopped


class OutOfTime(Stopped):
    """If a child's `Progress` raises this, the child is killed at once."""


class TimeLimit:
    def __init__(self, seconds: float = math.inf) -> None:
        self.end = time.monotonic() + seconds

    @property
    def left(self) -> float:
        return self.end - time.monotonic()

    def use_up(self) -> None:
        self.end = -math.inf

    def enforce(self) -> None:
        if self.left <= 0:
            raise OutOfTime("the time limit was reached")
