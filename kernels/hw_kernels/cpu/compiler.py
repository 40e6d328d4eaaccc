"""Compile kernels for a card that is not installed in this machine."""

import re
import subprocess
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from copy import copy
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
    """A stand-in for a GPU driver, with only the methods that the compiler calls."""

    card: Card

    def get_current_device(self) -> str:
        return f"sm_{self.card.capability}"

    def get_current_stream(self, device: str) -> int:
        return 0

    def get_current_target(self) -> GPUTarget:
        return GPUTarget("cuda", self.card.capability, 32)


class _Accepted(Exception):
    """The compiler's front end has accepted the kernel, and the slow passes are about to begin."""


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


def compile_with_lines(card: Card, kernel: JITFunction, *args: Any, **kwargs: Any) -> CompiledKernel:
    """Compile a kernel so that its machine code names the lines of this very file.

    Triton's cache ignores paths. Without the path in its key, a copied file would get the code of the first copy.
    """
    key, twin = kernel.cache_key + kernel.fn.__code__.co_filename, copy(kernel)
    twin.hash, twin.device_caches = key, defaultdict(twin.create_binder)
    compiled: list[CompiledKernel] = []
    with knobs.compilation.scope():
        knobs.compilation.store_binary_only = knobs.compilation.disable_line_info = False
        compiler_for(card, compiled)(twin, *args, **kwargs)
    return compiled[0]


def front_end_for(card: Card) -> Launch:
    """A way to launch that only checks that the compiler accepts the kernel, in a twentieth of the compile time."""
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
    """The facts about a compiled kernel that are available in every language."""
    return (
        kernel if isinstance(kernel, Compiled) else Compiled(kernel.name, kernel.asm["cubin"], kernel.metadata.shared)
    )


@contextmanager
def keeping_assembly() -> Iterator[None]:
    """Compile again and keep the assembly, because Triton can be configured to cache only binaries."""
    with knobs.compilation.scope():
        knobs.compilation.store_binary_only, knobs.compilation.always_compile = False, True
        yield


def divides_roughly(kernel: CompiledKernel) -> bool:
    """Whether the kernel has a float division that is not correctly rounded.

    The interpreter always rounds correctly.
    """
    return isinstance(kernel, CompiledKernel) and bool(
        re.search(r"\b(div\.full|div\.approx|rcp\.approx)", kernel.asm["ptx"])
    )


def registers_and_spills(kernel: CompiledKernel) -> tuple[int, int]:
    """The registers that each thread uses, and the bytes per thread that spill to memory."""
    counts = resources_of(summary_of(kernel).cubin)
    return counts["REG"], counts["STACK"]


def resources_of(cubin: bytes) -> dict[str, int]:
    """The resources that the cubin's only kernel uses, under cuobjdump's names."""
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        usage = subprocess.check_output([knobs.nvidia.cuobjdump.path, "-res-usage", file.name], text=True)
    return {name: int(count) for name, count in re.findall(r"(\w+):(\d+)", usage)}
