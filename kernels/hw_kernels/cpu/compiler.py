"""Compile kernels for a card that is not here."""

import re
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import Any
from unittest.mock import patch

from triton import knobs
from triton.backends.compiler import GPUTarget
from triton.backends.nvidia.compiler import CUDABackend
from triton.compiler import CompiledKernel
from triton.runtime import driver
from triton.runtime.cache import triton_key
from triton.runtime.jit import JITFunction

from hw_kernels.cards import Card, assume
from hw_kernels.cpu.dispatch import Launch, compile_and_run, launching_with
from hw_kernels.foreign import Compiled, ForeignKernel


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


class _Accepted(Exception):
    """The compiler's front end has taken the kernel, and the slow passes are about to begin."""


def compiler_for(card: Card, compiled: list[CompiledKernel]) -> Launch:
    """A way to launch that runs nothing: it compiles the kernel for `card`, and adds it to `compiled`."""

    def compile_only(kernel: JITFunction, *args: Any, warmup: bool, **kwargs: Any) -> None:
        if isinstance(kernel, ForeignKernel):
            compiled.append(kernel.compile_for(card, *args, **kwargs))
            return
        active, driver._active = driver._active, AbsentDriver(card)
        try:
            compiled.append(compile_and_run(kernel, *args, warmup=True, **kwargs))
        finally:
            driver._active = active

    return compile_only


def front_end_for(card: Card) -> Launch:
    """A way to launch that only sees whether the compiler accepts the kernel. It takes a twentieth of the time."""
    compile_only = compiler_for(card, [])

    def accept(*args: Any, **kwargs: Any) -> None:
        with suppress(_Accepted), patch.object(CUDABackend, "make_ttir", side_effect=_Accepted):
            compile_only(*args, **kwargs)

    return accept


@contextmanager
def compiling_for(card: Card) -> Iterator[list[CompiledKernel]]:
    """Compile each launch on CPU tensors, as `card` would be given it, and collect the kernels. Nothing runs."""
    compiled: list[CompiledKernel] = []
    with assume(card), launching_with(compiler_for(card, compiled)):
        yield compiled


def warm_up() -> None:
    """The first compilation in a process begins by hashing all of Triton."""
    triton_key()


def summary_of(kernel: CompiledKernel | Compiled) -> Compiled:
    """What every language can say of a compiled kernel."""
    return (
        kernel if isinstance(kernel, Compiled) else Compiled(kernel.name, kernel.asm["cubin"], kernel.metadata.shared)
    )


@contextmanager
def keeping_assembly() -> Iterator[None]:
    """Compile afresh, since Triton can be told to cache nothing but binaries."""
    with knobs.compilation.scope():
        knobs.compilation.store_binary_only, knobs.compilation.always_compile = False, True
        yield


def divides_roughly(kernel: CompiledKernel) -> bool:
    """Whether it has a float division that is not correctly rounded. The interpreter's always are."""
    return isinstance(kernel, CompiledKernel) and bool(
        re.search(r"\b(div\.full|div\.approx|rcp\.approx)", kernel.asm["ptx"])
    )


def registers_and_spills(kernel: CompiledKernel) -> tuple[int, int]:
    """For each thread: its registers, and the bytes that did not fit in them and went to memory."""
    counts = resources_of(summary_of(kernel).cubin)
    return counts["REG"], counts["STACK"]


def resources_of(cubin: bytes) -> dict[str, int]:
    """What its one kernel uses, under cuobjdump's names."""
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", usage)}
