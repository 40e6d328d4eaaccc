"""Work that the interpreter may leave out, when only a kernel's addresses and loops matter."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from unittest.mock import patch

import numpy as np
import triton.language as tl
from triton.language.extra import cuda
from triton.runtime.interpreter import ReduceOps, ScanOps
from triton.runtime.jit import JITFunction

WAITS = {"gdc_wait", "gdc_launch_dependents"}


@contextmanager
def replaced(namespace: dict[str, Any], name: str, value: Any) -> Iterator[None]:
    """Unlike `patch.dict`, this keeps the other names that the interpreter adds to the namespace meanwhile."""
    before = {name: namespace[name]} if name in namespace else {}
    namespace[name] = value
    try:
        yield
    finally:
        del namespace[name]
        namespace.update(before)


@contextmanager
def without_waits(kernel: JITFunction) -> Iterator[None]:
    """The interpreter runs one kernel at a time, so a dependent launch's waits can do nothing."""
    namespaces = [vars(cuda), kernel.fn.__globals__]
    for namespace in namespaces:  # the list grows by the files of the kernel's helpers
        for helper in (value for value in namespace.values() if isinstance(value, JITFunction)):
            if not any(helper.fn.__globals__ is known for known in namespaces):
                namespaces.append(helper.fn.__globals__)
    with ExitStack() as patches:
        for namespace in namespaces:
            for name in namespace.keys() & WAITS:
                patches.enter_context(replaced(namespace, name, lambda: None))
        yield


def only_prefetch(asm: str, *rest: Any, **options: Any) -> None:
    """A prefetch is only a hint, and can be skipped."""
    if not asm.startswith("prefetch"):
        raise NotImplementedError("it uses inline assembly")


def no_float_assembly(asm: str, constraints: str, args: Any, dtype: Any, *rest: Any, **options: Any) -> Any:
    """Assembly that gives one block of floats is replaced by zeros."""
    if isinstance(dtype, tl.dtype) and dtype.is_floating():
        return tl.zeros(np.broadcast_shapes(*(tuple(map(int, each.shape)) for each in args)), dtype)
    return only_prefetch(asm)


@contextmanager
def no_float_combining() -> Iterator[None]:
    """Triton calls a kernel's own combine function once for each element. For floats, any result will do."""

    def any_reduction(self: ReduceOps, blocks: Any) -> list[tl.tensor]:
        return [self.to_tensor(x.handle.data.max(self.axis, keepdims=self.keep_dims), x.dtype) for x in blocks]

    def for_floats(shortcut: Callable[..., Any], exact: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, blocks: (shortcut if any(x.dtype.is_floating() for x in blocks) else exact)(self, blocks)

    with (
        patch.object(ReduceOps, "generic_reduce", for_floats(any_reduction, ReduceOps.generic_reduce)),
        patch.object(ScanOps, "generic_scan", for_floats(lambda _, blocks: list(blocks), ScanOps.generic_scan)),
    ):
        yield
