"""One piece of work, and many ways to do it."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

from torch import Tensor

from hw_course.cases.inputs import Maker

Launcher = Callable[..., Tensor]


@dataclass(frozen=True)
class Job:
    name: str
    arguments: Callable[[Maker], tuple[Any, ...]]
    reference: Launcher  # it is given the arguments with their floats in fp32
    kernels: dict[str, Launcher]


def variants(launcher: Launcher, names: str, *settings: Any) -> dict[str, Launcher]:
    """The launcher with each of these settings, as in variants(add, "BLOCK num_warps", (64, 1), (1024, 4))."""
    options = [dict(zip(names.split(), each if isinstance(each, tuple) else [each], strict=False)) for each in settings]
    return {
        " ".join([launcher.__name__, *(f"{name}={value}" for name, value in each.items())]): partial(launcher, **each)
        for each in options
    }
