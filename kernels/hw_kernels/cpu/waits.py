"""Find the accesses that a dependent launch makes too early.

A kernel that is launched with `launch_pdl=True` may start while the previous kernel is still running. Until a program
calls `gdc_wait`, it must not write anything, and it must not read what the previous kernel wrote.
"""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

import numpy as np
import triton.language as tl
from triton.language.extra import cuda
from triton.runtime.jit import JITFunction

from hw_kernels.cpu.bounds import KernelBug
from hw_kernels.cpu.interpreter import Index, every_program
from hw_kernels.cpu.omissions import only_prefetch, replaced
from hw_kernels.cpu.sanitizer import Sanitizer, View
from hw_kernels.storage import storage_of

TOO_EARLY = "before `gdc_wait()`, while the previous kernel may still be running"


class WaitSanitizer(Sanitizer):
    """Before the first launch, set `stored` to the storages that an earlier kernel may have written."""

    def __call__(self, kernel: JITFunction, *args: Any, **kwargs: Any) -> None:
        self.dependent, self.unfinished = bool(kwargs.get("launch_pdl")), self.stored
        with calling_on_wait(kernel, self._wait):
            super().__call__(kernel, *args, _order=self._programs, **kwargs)

    def touched(self, kind: str, argument: View, offsets: np.ndarray, values: np.ndarray | None) -> None:
        if self.early and (kind != "load" or storage_of(argument.tensor) in self.unfinished):
            raise KernelBug("race", f"{'reads' if kind == 'load' else 'writes'} {argument.name} {TOO_EARLY}")
        super().touched(kind, argument, offsets, values)

    def _programs(self, grid: Index) -> Iterator[Index]:
        tl.inline_asm_elementwise = only_prefetch  # the interpreter restores this name when the launch ends
        for program in every_program(grid):
            self.early = self.dependent
            yield program

    def _wait(self) -> None:
        self.early = False


@contextmanager
def calling_on_wait(kernel: JITFunction, on_wait: Callable[[], None]) -> Iterator[None]:
    """The interpreter cannot run the two functions of dependent launch, so replace them wherever they are imported."""
    stand_ins = {"gdc_wait": on_wait, "gdc_launch_dependents": lambda: None}
    namespaces = [vars(cuda), kernel.fn.__globals__]
    with ExitStack() as patches:
        for namespace in namespaces:  # the list grows by the files of the kernel's helpers
            for helper in (value for value in namespace.values() if isinstance(value, JITFunction)):
                if not any(helper.fn.__globals__ is known for known in namespaces):
                    namespaces.append(helper.fn.__globals__)
            for name in namespace.keys() & stand_ins:
                patches.enter_context(replaced(namespace, name, stand_ins[name]))
        yield
