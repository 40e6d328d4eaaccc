"""Watch the value of each expression while a kernel is interpreted. A node's number is its place in `ast.walk`."""

import ast
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
import triton.language as tl
from torch import Tensor

_compiled = lru_cache(10_000)(compile)


class Kind(NamedTuple):
    name: str  # see `kind_of`; "unknown" is an expression that raised an error
    axes: int = 0


@dataclass
class Trace:
    # Other code to evaluate beside an expression, by its number. That is far quicker than to run an edited kernel.
    rivals: dict[int, set[str]] = field(default_factory=dict)
    different: set[tuple[int, str]] = field(default_factory=set)  # the rivals that gave another value, and no error
    kinds: dict[int | str, Kind] = field(default_factory=dict)  # by an expression's number, or by "function.variable"
    unfinished: list[int] = field(default_factory=list)  # the expressions that an error interrupted, outermost first
    steps: int = 0

    def put_into(self, tree: ast.Module, namespace: dict[str, Any]) -> None:
        """Change the tree so that it reports here, when it runs with `namespace` as its globals."""
        namespace["__trace__"] = self
        _Reporting(tree).visit(tree)

    def begin(self, number: int) -> int:
        self.unfinished.append(number)
        if number not in self.kinds:
            self.kinds[number], frame = Kind("unknown"), sys._getframe(1)
            self.kinds |= {f"{frame.f_code.co_name}.{name}": kind_of(each) for name, each in frame.f_locals.items()}
        return number

    def end(self, number: int, value: Any) -> Any:
        self.unfinished.pop()
        self.kinds[number], self.steps, frame = kind_of(value), self.steps + 1, sys._getframe(1)
        for code in [*self.rivals.get(number, ())]:
            with suppress(Exception):
                if are_equal(eval(_compiled(code, "", "eval"), frame.f_globals, frame.f_locals), value):
                    continue
                self.different.add((number, code))
            self.rivals[number].remove(code)
        return value


class _Reporting(ast.NodeTransformer):
    """Turns each expression `e` into `__trace__.end(__trace__.begin(number), e)`."""

    def __init__(self, tree: ast.Module) -> None:
        called = {node.func for node in ast.walk(tree) if isinstance(node, ast.Call)}
        self.numbers = {
            node: number
            for number, node in enumerate(ast.walk(tree))
            if isinstance(node, ast.expr) and isinstance(getattr(node, "ctx", ast.Load()), ast.Load)
            if not (node in called or isinstance(node, ast.Slice | ast.Starred | ast.FormattedValue))
        }

    def visit(self, node: ast.AST) -> Any:
        self.generic_visit(node)
        if node not in self.numbers:
            return node
        call: Any = ast.parse(f"__trace__.end(__trace__.begin({self.numbers[node]}))", mode="eval").body
        call.args.append(node)
        return call


def are_equal(*values: Any) -> bool:
    first, second = (each.handle.data if isinstance(each, tl.tensor) else each for each in values)
    same = (first == second) | ((first != first) & (second != second))  # a NaN equals a NaN here
    return bool(np.all(same)) and len({kind_of(each).name == "value" for each in values}) == 1  # but 1 is not 1.0


def kind_of(value: object) -> Kind:
    match value:
        case tl.tensor(dtype=dtype, shape=shape) if dtype != tl.void:
            integers = "mask" if dtype.is_bool() else "index" if len(shape) else "scalar"
            return Kind("pointer" if dtype.is_ptr() else "value" if dtype.is_floating() else integers, len(shape))
        case tuple() | tl.tuple() if all(kind_of(each).name == "scalar" for each in value):
            return Kind("strides", len(value))
    plain = {bool: "mask", int: "scalar", float: "value", Tensor: "tensor"}
    return Kind(plain.get(type(value), "part" if callable(value) else "other"))
