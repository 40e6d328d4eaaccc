"""Compile a string of CUDA C with NVRTC, and launch it on torch's tensors and torch's stream."""

import ctypes
import inspect
import linecache
import math
import re
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch
from cuda.core import Device, Kernel, LaunchConfig, ObjectCode, Program, ProgramOptions, Stream, launch
from torch import Tensor

from hw_kernels.cards import Card, installed_card
from hw_kernels.errors import UserError
from hw_kernels.foreign import Compiled, ForeignKernel

Shape = tuple[int, ...]

WARP = 32
MOST_THREADS = 1024
LARGEST_GRID = (2**31 - 1, 65535, 65535)
PRELUDE = Path(__file__).with_name("prelude.cuh").read_text(encoding="utf-8")
ELEMENTS = {torch.float32: "float", torch.bfloat16: "bf16", torch.float16: "fp16"}
SCALARS: dict[str, Any] = {"int": ctypes.c_int32, "int64": ctypes.c_int64, "float": ctypes.c_float}

NOISE = re.compile(r"//.*|/\*(?s:.*?)\*/|__launch_bounds__\s*\([^)]*\)|\b(const|__restrict__)\b")
HEADING = re.compile(r"(?:template\s*<(?P<template>[^>]*)>\s*)?__global__\s+void\s+(?P<name>\w+)\s*\((?P<list>[^)]*)\)")
DECLARATION = re.compile(r"([^,*]+?)\s*(\*?)\s*\b(\w+)\s*(?:,|$)")


class CompileError(UserError):
    """CUDA C that does not compile."""


class Parameter(NamedTuple):
    type: str
    is_pointer: bool
    name: str


class CudaKernel(ForeignKernel):
    """The source of one `__global__` function: `kernel[grid](*arguments, threads=256, SIZE=4)` launches it.

    A tensor is passed as a pointer, and None as a null pointer. A template's types are deduced from the tensors, and
    its numbers are given by name. Each combination is compiled once.
    """

    def __init__(self, source: str) -> None:
        caller = inspect.stack(context=0)[1]
        self.file = Path(caller.filename)
        line = first_line(source, caller.filename) or caller.lineno
        self.source = f'#line {line} "{self.file.name}"\n{source}'  # so the compiler counts the .py file's lines

        headings = list(HEADING.finditer(NOISE.sub(" ", source)))
        if len(headings) != 1:
            raise CompileError(f"{self.file.name}:{line}: a source needs exactly one `__global__ void name(...)`")
        self.name = headings[0]["name"]
        self.template = parameters_in(headings[0]["template"] or "")
        self.parameters = parameters_in(headings[0]["list"])

    def run(self, *arguments: Any, grid: Shape, **options: Any) -> None:
        devices = {x.device for x in arguments if isinstance(x, Tensor)}
        if len(devices) != 1:
            raise ValueError(f"{self.name} needs its tensors on one GPU, not on {sorted(map(str, devices))}")
        (device,) = devices
        block = self.block(grid, options)
        kernel = loaded(self.source, self.instance(arguments, options), installed_card(device).capability)
        if math.prod(grid) == 0:
            return
        with torch.cuda.device(device):
            Device(device.index).set_current()  # a new Python thread has no CUDA context yet
            stream = Stream.from_handle(torch.cuda.current_stream().cuda_stream)
            launch(stream, LaunchConfig(grid=grid, block=block), kernel, *map(as_c, self.parameters, arguments))

    def compile_for(self, card: Card, *arguments: Any, grid: Shape, **options: Any) -> Compiled:
        self.block(grid, options)
        return Compiled(self.name, compiled(self.source, self.instance(arguments, options), card.capability).code)

    def block(self, grid: Shape, options: dict[str, Any]) -> Shape:
        """Check the grid and the block against CUDA's limits, and return the shape of the block of threads."""
        threads = options.get("threads", 0)
        block = threads if isinstance(threads, tuple) else (threads,)
        if not 0 < math.prod(block) <= MOST_THREADS:
            raise ValueError(f"{self.name} needs `threads=`, from 1 to {MOST_THREADS} in all, not {threads}")
        if len(grid) > 3 or any(size > most for size, most in zip(grid, LARGEST_GRID, strict=False)):
            raise ValueError(f"{self.name} has the grid {grid}, and CUDA's largest is {LARGEST_GRID}")
        return block

    def instance(self, arguments: tuple[Any, ...], options: dict[str, Any]) -> str:
        """The C++ name of the function that these arguments call, such as `softmax_kernel<bf16, 8, 4>`."""
        given = self.element_types(arguments) | options
        names = [each.name for each in self.template]
        if missing := [name for name in names if name not in given]:
            raise TypeError(f"{self.name} needs `{missing[0]}=` for its template")
        if unknown := options.keys() - {"threads", *names}:
            raise TypeError(f"{self.name} has no template parameter {min(unknown)}")
        values = (str(int(value) if isinstance(value, bool) else value) for value in map(given.get, names))
        return f"{self.name}<{', '.join(values)}>" if names else self.name

    def element_types(self, arguments: tuple[Any, ...]) -> dict[str, str]:
        """Check the arguments, and map each declared type to a real type. The driver itself checks no argument."""
        if len(arguments) != len(self.parameters):
            raise TypeError(f"{self.name} takes {len(self.parameters)} arguments, not {len(arguments)}")
        types = {name: name for name in ELEMENTS.values()}
        for (declared, is_pointer, name), x in zip(self.parameters, arguments, strict=True):
            if not is_pointer:
                if declared not in SCALARS:
                    raise TypeError(f"{self.name}'s `{name}` must be a pointer, or one of {', '.join(SCALARS)}")
                if not isinstance(x, int | float if declared == "float" else int):
                    raise TypeError(f"{self.name}'s `{name}` is declared {declared}, but got a {type(x).__name__}")
            elif x is not None:
                if not isinstance(x, Tensor) or x.dtype not in ELEMENTS:
                    got = x.dtype if isinstance(x, Tensor) else type(x).__name__
                    raise TypeError(f"{self.name}'s `{name}` needs a tensor of fp32, bf16 or fp16, not {got}")
                if types.setdefault(declared, ELEMENTS[x.dtype]) != ELEMENTS[x.dtype]:
                    raise TypeError(f"{self.name}'s `{name}` points to {types[declared]}, but got {x.dtype}")
        return types


def first_line(source: str, filename: str) -> int | None:
    """The line of the file at which `source` starts, or None if the file does not contain that exact text."""
    linecache.checkcache(filename)
    before, found, _ = "".join(linecache.getlines(filename)).partition(source)
    return before.count("\n") + 1 if found else None


def parameters_in(text: str) -> list[Parameter]:
    return [Parameter(declared.strip(), bool(star), name) for declared, star, name in DECLARATION.findall(text)]


def as_c(parameter: Parameter, x: Any) -> Any:
    if parameter.is_pointer:
        return ctypes.c_uint64(0 if x is None else x.data_ptr())
    return SCALARS[parameter.type](x)


@cache
def compiled(source: str, instance: str, capability: int) -> ObjectCode:
    program = Program(PRELUDE + source, "c++", ProgramOptions(arch=f"sm_{capability}", std="c++17"))
    try:
        return program.compile("cubin", name_expressions=(instance,))
    except Exception as error:  # cuda-core does not export the class of its errors
        if reason := first_error(str(error)):
            raise CompileError(reason) from error
        raise


@cache
def loaded(source: str, instance: str, capability: int) -> Kernel:
    """The loaded kernel is never freed, since a CUDA graph may replay it at any time."""
    return compiled(source, instance, capability).get_kernel(instance)


def first_error(log: str) -> str | None:
    """The compiler's first error, in one line. An error inside the prelude is reported at the calling line."""
    if not (error := re.search(r"^.*?\berror\b[^:\n]*: (.*)", log, re.MULTILINE)):
        return None
    rest = log[error.start() :]
    if place := re.match(r"(?P<file>.+\.py)\((?P<line>\d+)\)", rest) or re.search(
        r"at line (?P<line>\d+) of (?P<file>.+\.py)", rest
    ):
        return f"{place['file']}:{place['line']}: {error[1]}"
    return error[0]


def blocks(length: int, size: int) -> int:
    """How many blocks of this size cover the length."""
    return -(-length // size)


def whole_warps(threads: int) -> int:
    """Round a number of threads up to whole warps, but to no more than the largest block size."""
    return min(max(blocks(threads, WARP), 1) * WARP, MOST_THREADS)


def pack_size(*tensors: Tensor) -> int:
    """How many elements one load may take: up to 16 bytes, so long as every row starts and ends on a whole pack."""
    size = 16
    for x in tensors:
        steps = (x.data_ptr() // x.itemsize, x.shape[-1], *x.stride()[:-1])
        size = math.gcd(size, 16 // x.itemsize, *steps)
    return size
