"""Send each launch to the GPU if its tensors are there, and to the interpreter if they are on the CPU."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from torch import Tensor
from triton.compiler.errors import CompilationError
from triton.runtime.jit import JITFunction

from hw_kernels.cards import RTX_4090, Card, card_of
from hw_kernels.cpu.interpreter import interpret
from hw_kernels.errors import UnavailableError
from hw_kernels.versions import warn_of_untried_triton

Launch = Callable[..., Any]  # (kernel, *args, grid, warmup, **kwargs)

compile_and_run: Launch = JITFunction.run

# The interpreter patches `triton.language` while it runs, so no other thread may interpret or compile at that time.
_one_at_a_time = threading.RLock()


def by_device(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    if not on_cpu(*args, *kwargs.values()):
        return on_gpu(kernel, *args, **kwargs)
    if not can_interpret(kernel):
        raise UnavailableError(
            "Gluon, CUDA C and cuTile kernels run only on a GPU; `hw check` can compile them without a GPU"
        )
    return interpret(kernel, *args, **kwargs)


def is_foreign(kernel: Any) -> bool:
    """A `ForeignKernel` is written in CUDA C or cuTile, and has its own methods to run and to compile."""
    return not isinstance(kernel, JITFunction)


def can_interpret(kernel: JITFunction) -> bool:
    return not (is_foreign(kernel) or kernel.is_gluon())


def on_gpu(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    if is_foreign(kernel):
        del kwargs["warmup"]
        return kernel.run(*args, **kwargs)
    try:
        return compile_and_run(kernel, *args, **kwargs)
    except CompilationError as error:
        for x in filter(is_fp8, tensors_in(*args, *kwargs.values())):
            if reason := lacks_fp8(card_of(x)):
                raise UnavailableError(f"{reason}; --device cpu interprets the kernels instead") from error
        raise


def is_fp8(x: Tensor) -> bool:
    return x.is_floating_point() and x.itemsize == 1


def lacks_fp8(card: Card) -> str | None:
    """Why this card cannot run a kernel on fp8, if it cannot."""
    if card.capability >= RTX_4090.capability:
        return None
    return f"fp8 needs a GPU of sm_{RTX_4090.capability} or later, and the {card.name} is sm_{card.capability}"


_launch: ContextVar[Launch] = ContextVar("launch", default=by_device)


def install() -> None:
    JITFunction.run = launch


@contextmanager
def launching_with(way: Launch) -> Iterator[None]:
    """Hand this thread's launches to `way`."""
    token = _launch.set(way)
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
        elif isinstance(getattr(arg, "base", None), Tensor):  # a descriptor, Triton's or Gluon's
            yield arg.base
        elif isinstance(arg, tuple | list):
            yield from tensors_in(*arg)


def on_cpu(*args: Any) -> bool:
    return next((tensor.is_cpu for tensor in tensors_in(*args)), False)


def launch(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
    warn_of_untried_triton()
    with _one_at_a_time:
        return _launch.get()(kernel, *args, **kwargs)
