"""Kernels in other languages.

They are launched like Triton kernels, so the checker and the compile tests see them too.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from hw_kernels.cards import Card
from hw_kernels.cpu.dispatch import launch


class Compiled(NamedTuple):
    name: str
    cubin: bytes
    shared_bytes: int = 0  # the shared memory that a program needs, if the compiler reports it


class ForeignKernel(ABC):
    """Launch with `kernel[grid](*arguments, **options)`. The grid is a tuple. The options depend on the language."""

    name: str
    file: Path  # the kernel's source file

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return partial(launch, self, grid=grid, warmup=False)

    @abstractmethod
    def run(self, *arguments: Any, grid: tuple[int, ...], **options: Any) -> None:
        """Run on the GPU that holds the tensors, on torch's current stream."""

    @abstractmethod
    def compile_for(self, card: Card, *arguments: Any, grid: tuple[int, ...], **options: Any) -> Compiled:
        """Compile without a GPU. The tensors are on the CPU, and only their types and layouts are used."""
