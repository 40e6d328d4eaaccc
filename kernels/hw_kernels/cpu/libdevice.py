"""NVIDIA's library of mathematical functions is compiled code, so the interpreter uses PyTorch's functions instead."""

from collections.abc import Callable, Iterator
from typing import Any

import torch
import triton.language as tl
from triton.language.extra import libdevice
from triton.language.extra.cuda import libdevice as cuda_libdevice
from triton.runtime.interpreter import interpreter_semantic

from hw_kernels.cpu.numerics import decode, encode

SAME_NAME = (
    "abs acos asin atan atan2 ceil cos cosh erf erfc exp exp2 expm1 floor fmod log log10 log1p log2 pow rsqrt sin sinh "
    "sqrt tan tanh trunc"
)
RENAMED = {
    "rint": "round", "normcdf": "ndtr", "rcp_rn": "reciprocal", "sqrt_rn": "sqrt", "div_rn": "div", "fast_expf": "exp",
    "fast_logf": "log", "fast_powf": "pow", "fast_dividef": "div", "fast_cosf": "cos", "fast_sinf": "sin",
}  # fmt: skip


def stand_ins() -> Iterator[tuple[object, str, object]]:
    for name, torch_name in ({name: name for name in SAME_NAME.split()} | RENAMED).items():
        function = _elementwise(name, getattr(torch, torch_name, None) or getattr(torch.special, torch_name))
        yield from ((module, name, function) for module in (libdevice, cuda_libdevice))


def _elementwise(name: str, function: Callable[..., torch.Tensor]) -> Callable[..., tl.tensor]:
    def interpreted(*args: Any) -> tl.tensor:
        blocks = [interpreter_semantic.to_tensor(arg) for arg in args]
        widest = max(blocks, key=lambda block: block.handle.data.size)
        if widest.dtype in (tl.float16, tl.bfloat16):
            raise TypeError(f"libdevice.{name} takes fp32 or fp64, not {widest.dtype}")
        result = function(*(torch.tensor(decode(block.handle)) for block in blocks))
        return tl.tensor(encode(result.numpy(), widest.dtype), widest.type)

    return interpreted
