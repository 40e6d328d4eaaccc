"""Compile kernels for a card that is not here."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

from triton.backends.compiler import GPUTarget
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.jit import JITFunction

from hw_kernels.cards import Card, assume
from hw_kernels.cpu.dispatch import compile_and_run, cpu_launches


@dataclass(frozen=True)
class AbsentDriver:
    """As much of a driver as the compiler asks for."""

    card: Card

    def get_current_device(self) -> str:
        return f"sm_{self.card.capability}"

    def get_current_stream(self, device: str) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.card.capability, 32)


@contextmanager
def compiling_for(card: Card) -> Iterator[list[CompiledKernel]]:
    """Compile each launch on CPU tensors, as `card` would be given it, and collect the kernels. Nothing runs."""
    compiled: list[CompiledKernel] = []

    def compile_only(kernel: JITFunction, *args: Any, warmup: bool, **kwargs: Any) -> None:
        active, driver._active = driver._active, AbsentDriver(card)
        try:
            compiled.append(compile_and_run(kernel, *args, warmup=True, **kwargs))
        finally:
            driver._active = active

    with assume(card), cpu_launches(compile_only):
        yield compiled
