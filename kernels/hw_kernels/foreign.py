"""Kernels that are not Triton's. They are launched as its are, so the checker and the compile tests see them too."""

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
    shared_bytes: int = 0  # that a program needs, where the compiler says


class ForeignKernel(ABC):
    """`kernel[grid](*arguments, **options)` launches it. The grid is a tuple, and the options are the language's."""

    name: str
    file: Path  # where it was written

    def __getitem__(self, grid: tuple[int, ...]) -> Callable[..., None]:
        return partial(launch, self, grid=grid, warmup=False)

    @abstractmethod
    def run(self, *arguments: Any, grid: tuple[int, ...], **options: Any) -> None:
        """On the GPU that holds its tensors, and on torch's current stream."""

    @abstractmethod
    def compile_for(self, card: Card, *arguments: Any, grid: tuple[int, ...], **options: Any) -> Compiled:
        """With no GPU. The tensors are on the CPU, and give only their types and layouts."""
