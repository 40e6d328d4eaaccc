"""The child process of one exercise. It keeps honest mistakes and easy tricks away from the verdict."""

import io
from collections.abc import Callable
from functools import partial
from typing import Any

import torch

from hw_course.check.attempt import Attempts
from hw_course.check.exercise import Exercise
from hw_course.check.reply import Fault, Reply
from hw_course.harness.child import Child, Encoding, Stopped
from hw_kernels.errors import UnavailableError, UserError


class ExerciseChild(Child):
    """A child that holds one `Attempts`. Every call gives a `Reply`, however the call ends."""

    def __init__(self, kernels: str, exercise: Exercise, memory_gb: float, kind: type[Attempts] = Attempts) -> None:
        setup = partial(make_attempts, kind, kernels, exercise)
        super().__init__(setup, memory_gb=memory_gb, encoding=Encoding(to_bytes, from_bytes))

    def ask(self, method: Callable[..., Reply], *args: Any, seconds: float) -> Reply:
        try:
            return self.call(method, *args, seconds=seconds)
        except Stopped as error:
            return Reply(fault=Fault("died", str(error)))
        except UnavailableError as error:
            return Reply(fault=Fault("unavailable", str(error), str(error.__cause__)))
        except UserError as error:
            return Reply(fault=Fault("error", str(error), str(error.__cause__)))


def make_attempts(kind: type[Attempts], kernels: str, exercise: Exercise) -> Attempts:
    torch.set_num_threads(1)  # several exercises are checked at a time
    return kind(kernels, exercise)


def to_bytes(message: Any) -> bytes:
    torch.save(message, buffer := io.BytesIO())
    return buffer.getvalue()


def from_bytes(data: bytes) -> Any:
    """`weights_only` accepts only tensors and plain values, so a student's reply cannot run code in the checker."""
    return torch.load(io.BytesIO(data), weights_only=True)
