"""Run a kernel's programs one after another, on NumPy arrays."""

import ast
import inspect
import itertools
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import fields
from functools import cache
from importlib import import_module
from types import CodeType
from typing import Any

import numpy as np
import triton
import triton.language as tl
from torch import Tensor
from triton.backends.nvidia.compiler import CUDAOptions
from triton.runtime import interpreter as stock
from triton.runtime.jit import JITFunction
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels import pulse
from hw_kernels.cpu.libdevice import stand_ins
from hw_kernels.cpu.shortcuts import shortcuts

LAUNCH_OPTIONS = {option.name for option in fields(CUDAOptions)}
OPERATORS = [f"__{name}__" for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "le", "gt", "ge")]

Tag = Callable[[str, Tensor], int]  # a parameter's name and its tensor -> a number to add to that pointer
Index = tuple[int, ...]  # a program's ids, or a grid's sizes, along all three axes
Order = Callable[[Index], Iterable[Index]]  # a grid -> the programs to run

kernel_files: set[str] = set()  # every file that holds an interpreted kernel or helper


def every_program(grid: Index) -> Iterable[Index]:
    return itertools.product(*map(range, grid))


def interpret(
    kernel: JITFunction,
    *args: Any,
    grid: Any,
    warmup: bool,
    _tag: Tag | None = None,
    _order: Order = every_program,
    **kwargs: Any,
) -> None:
    if warmup:
        return
    # As on a GPU, a keyword that is neither a parameter nor a launch option is an error.
    named = {name: value for name, value in kwargs.items() if name in kernel.arg_names or name not in LAUNCH_OPTIONS}
    bound = kernel.signature.bind(*args, **named)
    bound.apply_defaults()
    shape = (*(grid(bound.arguments) if callable(grid) else grid), 1, 1)[:3]

    program = _as_python(kernel)
    with _interpreted_language():
        values = {
            param.name: value if param.is_constexpr else _as_value(param.name, value, _tag)
            for param, value in zip(kernel.params, bound.arguments.values(), strict=True)
        }
        stock.interpreter_builder.set_grid_dim(*shape)
        for program_id in _order(shape):
            stock.interpreter_builder.set_grid_idx(*program_id)
            program(**values)
            pulse.beat()


def _as_python(kernel: JITFunction) -> Callable[..., Any]:
    if "as_python" not in vars(kernel):
        kernel.as_python = stock.FunctionRewriter(kernel.fn).rewrite_ast()
        kernel_files.add(kernel.as_python.__code__.co_filename)
    return kernel.as_python


def redefine(function: Any, definition: ast.FunctionDef) -> None:
    """Give a kernel or a plain function a new body, for the interpreter only. To load its file again is far slower."""
    while hasattr(function, "fn") and not isinstance(function, JITFunction):  # an autotuner wraps a kernel
        function = function.fn
    if isinstance(function, JITFunction):
        function, definition = _as_python(function), stock.ASTTransformer().visit(definition)
    function, definition.decorator_list = inspect.unwrap(function), []
    module = compile(ast.fix_missing_locations(ast.Module([definition], [])), function.__code__.co_filename, "exec")
    function.__code__ = next(each for each in reversed(module.co_consts) if isinstance(each, CodeType))


def _as_value(name: str, argument: Any, tag: Tag | None) -> Any:
    """An argument as a kernel sees it: a float is an fp32 scalar, and a tensor is a pointer."""
    if isinstance(argument, bool):
        return tl.tensor(stock.TensorHandle(np.array([argument]), tl.int1), tl.int1)
    if isinstance(argument, float):
        return tl.tensor(stock.TensorHandle(np.array([argument], np.float32), tl.float32), tl.float32)
    if isinstance(argument, tuple):
        make = getattr(argument, "_make", tuple)  # a named tuple keeps its names
        return make(_as_value(name, each, tag) for each in argument)
    value = stock._implicit_cvt(argument)
    if tag and isinstance(argument, Tensor):
        value.handle.data += tag(name, argument)
    if tag and isinstance(argument, TensorDescriptor):
        value.handle.base.data += tag(name, argument.base)
    return value


def _truth(block: tl.tensor) -> bool:
    """Left alone, the interpreter calls every block true, so `a and b` would quietly mean `b`."""
    if block.handle.data.size == 1:
        return bool(block.handle.data.item())
    if sys._getframe(1).f_globals["__name__"].startswith("triton."):
        return True  # Triton's own code asks this way whether an argument was given
    raise TypeError("a block has no single truth value: use & and | for `and` and `or`, and tl.where for `if`")


def _call(helper: JITFunction, *args: Any, **kwargs: Any) -> Any:
    return _as_python(helper)(*args, **kwargs)


def _as_method(helper: JITFunction) -> Callable[..., Any]:
    return lambda *args, **kwargs: _call(helper, *args, **kwargs)


def _leaving_blocks_alone(operator: Callable[..., Any]) -> Callable[..., Any]:
    """Or `CONSTANT * block` would be a constant that holds a block."""
    return lambda constant, other: NotImplemented if isinstance(other, tl.tensor) else operator(constant, other)


@cache
def _rewiring() -> list[tuple[object, str, object]]:
    """What must change in `triton.language` for a kernel to run as Python. Working it out is slow, so do it once."""
    import_module("triton.experimental.gluon.language")  # or Triton imports it mid-launch, and it keeps the changes
    scopes = [stock._patch_lang(_truth), stock._patch_lang(tl.standard.cdiv.fn)]  # these see `tl`, and `tl.core`
    changes = [(owner, name, getattr(owner, name)) for scope in scopes for owner, name, _ in scope._changes]
    for scope in reversed(scopes):
        scope.restore()
    methods = [(name, member) for name, member in vars(tl.tensor).items() if isinstance(member, JITFunction)]
    return [
        *changes,
        *stand_ins(),
        *shortcuts({(owner, name): function for owner, name, function in changes}),
        *((tl.tensor, name, _as_method(helper)) for name, helper in methods),
        *((tl.constexpr, name, _leaving_blocks_alone(getattr(tl.constexpr, name))) for name in OPERATORS),
        (JITFunction, "__call__", _call),
        (tl.target_info, "current_target", lambda: None),  # whatever GPU is installed, this is not it
        (tl.tensor, "__bool__", _truth),
        (tl.tensor, "__index__", lambda scalar: int(scalar.handle.data.item())),
    ]


@contextmanager
def _interpreted_language() -> Iterator[None]:
    scope = stock._LangPatchScope()
    for change in _rewiring():
        scope.set_attr(*change)
    try:
        # A GPU makes infinities and NaNs without a word, often in lanes that are masked off.
        with triton.knobs.runtime.scope(), np.errstate(all="ignore"):
            triton.knobs.runtime.interpret = True
            yield
    finally:
        scope.restore()
