"""Helpers for cuTile kernels: a launch like Triton's, and a way to compile for a GPU that is not installed."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, partial
from inspect import signature
from io import BytesIO
from itertools import pairwise
from pathlib import Path
from typing import Any, get_type_hints

import cuda.tile as ct
import torch
from cuda.tile import compilation
from torch import Tensor

from hw_kernels.cards import Card
from hw_kernels.cpu.compiler import resources_of
from hw_kernels.foreign import Compiled, ForeignKernel

# What a load returns where its tile extends past the array. Without a padding mode, the load may return any value.
ZERO = ct.PaddingMode.ZERO
MINUS_INFINITY = ct.PaddingMode.NEG_INF

HINTS = ("num_ctas", "num_worker_warps", "occupancy", "opt_level")
SCALARS = {bool: ct.bool_, int: ct.int32, float: ct.float32}
RESERVED_BYTES = 1024  # shared memory that CUDA itself uses; from sm_90 on, a cubin's total includes it


class TileCompileError(SyntaxError):
    """A kernel that cuTile cannot compile. It is a SyntaxError so that it carries a file and a line."""


def for_tensor_cores(tile: ct.Tile) -> ct.Tile:
    """Round an fp32 tile to TF32. Otherwise `ct.mma` multiplies in full fp32, which tensor cores cannot do."""
    return tile.astype(ct.tfloat32 if tile.dtype == ct.float32 else tile.dtype)


class TileKernel(ForeignKernel):
    """Use it in place of `@ct.kernel`. A launch may give arguments by name, and any of the compiler's `HINTS`."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.name, self.file = function.__name__, Path(function.__code__.co_filename)
        self.signature = signature(function)
        self.constants = {
            name for name, hint in get_type_hints(function, include_extras=True).items() if is_constant(hint)
        }
        self.with_hints = cache(partial(ct.kernel, function))  # each cached kernel keeps its compiled code

    def bind(self, *arguments: Any, **options: Any) -> tuple[ct.kernel, dict[str, Any]]:
        hints = {name: options.pop(name) for name in HINTS if name in options}
        call = self.signature.bind(*arguments, **options)
        call.apply_defaults()
        return self.with_hints(**hints), call.arguments

    def run(self, *arguments: Any, grid: tuple[int, ...], **options: Any) -> None:
        kernel, values = self.bind(*arguments, **options)
        device = next(x.device for x in values.values() if isinstance(x, Tensor))
        if all(grid):  # CUDA refuses a grid with no programs
            with torch.cuda.device(device), placing_errors():
                ct.launch(torch.cuda.current_stream(), grid, kernel, tuple(values.values()))

    def compile_for(self, card: Card, *arguments: Any, grid: tuple[int, ...], **options: Any) -> Compiled:
        kernel, values = self.bind(*arguments, **options)
        parameters = [x if name in self.constants else describe(x) for name, x in values.items()]
        wanted = compilation.KernelSignature(parameters, compilation.CallingConvention.cutile_python_v3())
        with placing_errors(), BytesIO() as file:
            compilation.export_kernel(kernel, [wanted], file, gpu_code=f"sm_{card.capability}", output_format="cubin")
            cubin = file.getvalue()
        reserved = RESERVED_BYTES if card.capability >= 90 else 0
        return Compiled(self.name, cubin, max(0, resources_of(cubin)["SHARED"] - reserved))


@contextmanager
def placing_errors() -> Iterator[None]:
    """Report an error at its line in the kernel. cuTile compiles at the launch, so its own traceback ends there."""
    try:
        yield
    except ct.TileError as error:
        reason = error.message.strip().partition("\n")[0]
        location = (error.loc.filename, error.loc.line, None, None)  # no column and no source text
        raise TileCompileError(reason, location) from error


def is_constant(hint: Any) -> bool:
    return any(isinstance(note, ct.ConstantAnnotation) for note in getattr(hint, "__metadata__", ()))


def describe(x: Any) -> compilation.ParameterConstraint:
    """What `ct.launch` would tell the compiler about an argument. cuTile works that out only with a GPU's driver."""
    if type(x) in SCALARS:
        return compilation.ScalarConstraint(SCALARS[type(x)])
    if not isinstance(x, Tensor):
        raise TypeError(f"a parameter that is not a ct.Constant takes a tensor or a number, not {x!r}")
    aligned = 16 // x.itemsize  # the elements in 16 bytes, which is the widest load
    axes = sorted(zip(x.stride(), x.shape, strict=True))
    overlaps = any(outer < inner * size for (inner, size), (outer, _) in pairwise(axes))
    return compilation.ArrayConstraint(
        ct.bool_ if x.dtype == torch.bool else getattr(ct, str(x.dtype).removeprefix("torch.")),
        x.ndim,
        index_dtype=ct.int32,
        alias_groups=(),
        may_alias_internally=overlaps or 0 in x.stride(),
        stride_lower_bound_incl=0,
        stride_constant=[1 if stride == 1 else None for stride in x.stride()],
        stride_divisible_by=[aligned if stride % aligned == 0 else 1 for stride in x.stride()],
        shape_constant=[1 if size == 1 else None for size in x.shape],
        shape_divisible_by=[16 if size % 16 == 0 else 1 for size in x.shape],
        base_addr_divisible_by=16 if x.data_ptr() % 16 == 0 else 1,
    )
