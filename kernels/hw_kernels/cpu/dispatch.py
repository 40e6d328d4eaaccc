"""Send each launch where its tensors are: to the GPU, or to the interpreter."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor
from triton.runtime.autotuner import Autotuner
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.cpu.interpreter import interpret

Launch = Callable[..., Any]  # (kernel, *args, grid, warmup, **kwargs)

compile_and_run: Launch = JITFunction.run
_time_config = Autotuner._bench

# The interpreter rewires `triton.language` while it runs, so nothing else may interpret or compile meanwhile.
_one_at_a_time = threading.RLock()


def by_device(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    return (interpret if on_cpu(*args, *kwargs.values()) else compile_and_run)(kernel, *args, **kwargs)


_launch: ContextVar[Launch] = ContextVar("launch", default=by_device)


def install() -> None:
    JITFunction.run = _run
    Autotuner._bench = _bench


@contextmanager
def launching_with(launch: Launch) -> Iterator[None]:
    """Hand this thread's launches to `launch`."""
    token = _launch.set(launch)
    try:
        yield
    finally:
        _launch.reset(token)


def is_intercepted() -> bool:
    return _launch.get() is not by_device


def tensors_in(*args: Any) -> Iterator[Tensor]:
    for arg in args:
        if isinstance(arg, Tensor):
            yield arg
        elif isinstance(arg, TensorDescriptor):
            yield arg.base
        elif isinstance(arg, tuple | list):
            yield from tensors_in(*arg)


def on_cpu(*args: Any) -> bool:
    return next((tensor.is_cpu for tensor in tensors_in(*args)), False)


def _run(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    with _one_at_a_time:
        return _launch.get()(kernel, *args, **kwargs)


def _bench(tuner: Autotuner, *args: Any, **kwargs: Any) -> list[float]:
    """The interpreter's times say nothing about a config, so on a CPU they all tie and the first one wins."""
    untimed = on_cpu(*tuner.nargs.values(), *kwargs.values())
    return [0.0] * 3 if untimed else _time_config(tuner, *args, **kwargs)
