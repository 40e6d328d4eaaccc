"""Make Triton's interpreter faster, without changing its results.

Triton recomputes a block's type and shape for every operation, and caching them saves a third of the time. It also
reduces bits one element at a time, which would make `tl.sort` take minutes.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any

import numpy as np
import triton.language as tl
from triton.runtime import interpreter as stock

_new_block_type, _new_tensor = tl.block_type.__init__, tl.tensor.__init__
_reduce = stock.ReduceOps.apply_impl
_fields: dict[object, dict[str, Any]] = {}  # the attributes that those two constructors set, by their arguments


def shortcuts() -> Iterator[tuple[object, str, object]]:
    yield tl.block_type, "__init__", _block_type
    yield tl.tensor, "__init__", _tensor
    yield stock.ReduceOps, "apply_impl", _reduce_bits_at_once
    numpy_type = cache(stock._get_np_dtype)
    yield stock, "_get_np_dtype", lambda dtype: numpy_type(tl.uint64 if dtype.scalar.is_ptr() else dtype.scalar)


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
