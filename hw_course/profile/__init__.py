"""Predict a kernel's time on a GPU, without one. docs/profile.md is the manual."""

from collections.abc import Callable
from typing import Any

from hw_course.profile.prediction import Prediction, Unpredictable

__all__ = ["Prediction", "Unpredictable", "predict"]


def predict(launcher: Callable[..., Any], /, *args: Any, card: str = "h100", **kwargs: Any) -> Prediction:
    """Predict the time of `launcher(*args, **kwargs)` on a card. The tensors are on the CPU, at their real sizes.

    Float tensors may be left unfilled. Integer tensors, such as lengths and indices, need their real values.
    """
    from hw_course.profile.profiler import Profiler  # it needs Triton, and the rest of this package may not

    return Profiler(card).predict(launcher, *args, **kwargs)
