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
_cpu_launch: ContextVar[Launch] = ContextVar("CPU launch", default=interpret)


def install() -> None:
    JITFunction.run = _run
    Autotuner._bench = _bench


@contextmanager
def cpu_launches(launch: Launch) -> Iterator[None]:
    """Hand the launches on CPU tensors to `launch`."""
    token = _cpu_launch.set(launch)
    try:
        yield
    finally:
        _cpu_launch.reset(token)


def _on_cpu(*args: Any) -> bool:
    for arg in args:
        if isinstance(arg, TensorDescriptor):
            return bool(arg.base.is_cpu)
        if isinstance(arg, Tensor):
            return arg.is_cpu
    return False


def _run(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    launch = _cpu_launch.get() if _on_cpu(*args, *kwargs.values()) else compile_and_run
    with _one_at_a_time:
        return launch(kernel, *args, **kwargs)


def _bench(tuner: Autotuner, *args: Any, **kwargs: Any) -> list[float]:
    """The interpreter's times say nothing about a config, so on a CPU they all tie and the first one wins."""
    return [0.0] * 3 if _on_cpu(*args, *kwargs.values()) else _time_config(tuner, *args, **kwargs)
