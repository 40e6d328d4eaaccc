"""Make Triton's interpreter faster, without changing its results.

Triton works out a block's type and shape again for every operation, which takes far longer than the arithmetic. So they
are cached. It also reduces bits one element at a time, which would make `tl.sort` take minutes.
"""

from collections.abc import Callable, Iterator
from functools import cache
from itertools import product
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter as stock

_new_block_type, _new_tensor = tl.block_type.__init__, tl.tensor.__init__
_reduce = stock.ReduceOps.apply_impl
_fields: dict[object, dict[str, Any]] = {}  # the attributes that those two constructors set, by their arguments
_results: dict[object, tl.dtype] = {}  # the type that an operator gives, by the operator and its operands' types

ARITHMETIC = {"add": np.add, "sub": np.subtract, "mul": np.multiply, "lt": np.less, "le": np.less_equal}
INTEGERS = ("int32", "int64")
# Operands that NumPy treats just as Triton does. An `int` or a `float` is a plain Python number.
ALIKE = {*product(INTEGERS, [*INTEGERS, "int"]), ("fp32", "fp32"), ("fp32", "float")}
COLUMN_AND_ROW = repr(np.s_[:, None]), repr(np.s_[None, :])


def shortcuts(interpreted: dict[tuple[object, str], Any]) -> Iterator[tuple[object, str, object]]:
    """`interpreted` has the functions that Triton's interpreter puts into the language, by owner and name."""
    for name, function in (ARITHMETIC | {"and": np.bitwise_and}).items():
        pairs = {("int1", "int1")} if name == "and" else ALIKE
        yield tl.tensor, f"__{name}__", _straight_to_numpy(interpreted[tl.tensor, f"__{name}__"], function, pairs)
    yield tl.tensor, "__getitem__", _adding_axes(interpreted[tl.tensor, "__getitem__"])
    yield tl.block_type, "__init__", _block_type
    yield tl.tensor, "__init__", _tensor
    yield stock.ReduceOps, "apply_impl", _reduce_bits_at_once
    numpy_type = cache(stock._get_np_dtype)
    yield stock, "_get_np_dtype", lambda dtype: numpy_type(tl.uint64 if dtype.scalar.is_ptr() else dtype.scalar)


def _straight_to_numpy(operator: Callable[..., Any], function: np.ufunc, pairs: set[Any]) -> Callable[..., Any]:
    """Triton's own operator runs once for each pair of types. It checks their shapes, and gives the result's type."""

    def apply(left: tl.tensor, right: Any, **options: Any) -> Any:
        is_block = type(right) is tl.tensor
        kind = right.dtype.name if is_block else type(right).__name__
        is_address = function is np.add and left.dtype.is_ptr() and kind in INTEGERS
        if not (is_address or (left.dtype.name, kind) in pairs) or (kind == "int" and abs(right) >= 2**31):
            return operator(left, right, **options)
        key = function, left.type.name, right.type.name if is_block else kind
        if key not in _results:
            _results[key] = operator(left, right, **options).type
        if is_address:
            return tl.tensor(stock.interpreter_builder.create_addptr(left.handle, right.handle), _results[key])
        values = function(left.handle.data, right.handle.data if is_block else right)
        return tl.tensor(stock.TensorHandle(values, _results[key].scalar), _results[key])

    return apply


def _adding_axes(index: Callable[..., Any]) -> Callable[..., Any]:
    """The same for `x[:, None]` and `x[None, :]`."""

    def apply(block: tl.tensor, axes: Any, **options: Any) -> Any:
        if len(block.shape) != 1 or (text := repr(axes)) not in COLUMN_AND_ROW:
            return index(block, axes, **options)
        if (key := (text, block.type.name)) not in _results:
            _results[key] = index(block, axes, **options).type
        return tl.tensor(stock.TensorHandle(block.handle.data[axes], block.handle.dtype.scalar), _results[key])

    return apply


def _reduce_bits_at_once(self: stock.ReduceOps, blocks: tuple[tl.tensor, ...]) -> Any:
    if self.combine_fn is not tl.standard._xor_combine:
        return _reduce(self, blocks)
    (block,) = blocks
    return self.to_tensor(np.bitwise_xor.reduce(block.handle.data, self.axis, keepdims=self.keep_dims), block.dtype)


def _block_type(self: tl.block_type, element_ty: tl.dtype, shape: Any) -> None:
    sizes = tuple(getattr(size, "value", size) for size in shape)
    if not all(type(size) is int for size in sizes):
        _new_block_type(self, element_ty, shape)  # Triton says what is wrong with the shape
    elif known := _fields.get((element_ty.name, sizes)):
        vars(self).update(known)
    else:
        _new_block_type(self, element_ty, shape)
        _fields[element_ty.name, sizes] = vars(self).copy()


def _tensor(self: tl.tensor, handle: Any, type: tl.dtype) -> None:
    if type.name not in _fields:
        _new_tensor(self, handle=None, type=type)
        _fields[type.name] = vars(self).copy()
    vars(self).update(_fields[type.name], handle=handle)
