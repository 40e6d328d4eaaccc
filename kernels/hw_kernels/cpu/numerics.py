"""Make the interpreter round as a GPU does.

NumPy has no bf16 or fp8, so Triton's interpreter stores those types as raw bits, and would do arithmetic on the bits.
This module makes each such operation go through fp32, and lets PyTorch do the rounding.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import triton.language as tl
from triton.runtime import interpreter as stock
from triton.runtime.interpreter import InterpreterBuilder, ReduceScanOpInterface, TensorHandle

NARROW = {"bf16": torch.bfloat16, "fp8e4nv": torch.float8_e4m3fn, "fp8e5": torch.float8_e5m2}


def decode(block: TensorHandle) -> np.ndarray:
    """A block's values as numbers that NumPy understands."""
    narrow = NARROW.get(block.dtype.scalar.name)
    if narrow is None or block.data.dtype == bool:
        return block.data
    return torch.from_numpy(block.data.copy()).view(narrow).float().numpy()


def encode(values: np.ndarray, dtype: tl.dtype) -> TensorHandle:
    """Round to the nearest value of `dtype`. As on a GPU, casts to fp8 saturate, and their NaN has no sign."""
    narrow = NARROW.get(dtype.name)
    if narrow is None:
        return TensorHandle(values.astype(stock._get_np_dtype(dtype)), dtype)
    wide = torch.from_numpy(values.astype(np.float32))
    if narrow.itemsize == 1:
        wide = wide.clamp(torch.finfo(narrow).min, torch.finfo(narrow).max).nan_to_num(torch.nan)
    return TensorHandle(wide.to(narrow).view(torch.uint8 if narrow.itemsize == 1 else torch.uint16).numpy(), dtype)


def _through_fp32(operation: Callable[..., TensorHandle]) -> Callable[..., TensorHandle]:
    def rounded(builder: InterpreterBuilder, *args: Any) -> TensorHandle:
        dtype = args[0].dtype.scalar
        wide = (TensorHandle(decode(arg), tl.float32) if isinstance(arg, TensorHandle) else arg for arg in args)
        result = operation(builder, *(wide if dtype.name in NARROW else args))
        if result.data.dtype == bool:  # Triton's interpreter would give a comparison the type of its operands
            return TensorHandle(result.data, tl.int1)
        return encode(result.data, dtype) if dtype.name in NARROW else result

    return rounded


def _reduce_through_fp32(apply: Callable[..., Any]) -> Callable[..., Any]:
    def rounded(reduction: ReduceScanOpInterface, blocks: Any) -> Any:
        if not isinstance(blocks, tuple) or blocks[0].dtype != tl.bfloat16:
            return apply(reduction, blocks)
        first, *others = apply(reduction, (blocks[0].to(tl.float32), *blocks[1:]))
        return (first.to(tl.bfloat16), *others)

    return rounded


def _cast(_: InterpreterBuilder, block: TensorHandle, dtype: tl.dtype, *rounding: Any) -> TensorHandle:
    return encode(decode(block), dtype.scalar)


def _dot(_: InterpreterBuilder, a: TensorHandle, b: TensorHandle, acc: TensorHandle, *options: Any) -> TensorHandle:
    left, right = (decode(block).astype(acc.data.dtype, copy=False) for block in (a, b))
    return TensorHandle(left @ right + acc.data, acc.dtype.scalar)


def _erf(_: InterpreterBuilder, block: TensorHandle) -> TensorHandle:
    return TensorHandle(torch.from_numpy(block.data.copy()).erf().numpy(), block.dtype.scalar)


def repair() -> None:
    builder = InterpreterBuilder
    for name in ("binary_op", "unary_op", "create_fma", "create_clampf"):
        setattr(builder, name, _through_fp32(getattr(builder, name)))
    builder.cast_impl = builder.create_fp_to_fp = _cast
    builder.get_bf16 = lambda _, value: encode(np.array([value]), tl.bfloat16)
    builder.create_dot = _dot
    builder.create_erf = _erf  # Triton's own version calls Python for each element
    # A GPU's minimum and maximum ignore a NaN operand.
    builder.create_minnumf = lambda self, a, b: self.binary_op(a, b, np.fmin)
    builder.create_maxnumf = lambda self, a, b: self.binary_op(a, b, np.fmax)
    ReduceScanOpInterface.apply = _reduce_through_fp32(ReduceScanOpInterface.apply)
    # Overflow checks triple the cost of index arithmetic, and then report nothing outside debug mode.
    stock.interpreter_builder.options = replace(stock.interpreter_builder.options, sanitize_overflow=False)
