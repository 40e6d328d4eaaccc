"""The kernel that `hw doctor` tries. It answers no exercise, so a handout has it too."""

import triton
import triton.language as tl
from torch import Tensor

import hw_kernels.cpu  # noqa: F401  (it sends launches on CPU tensors to the interpreter)


@triton.jit
def reverse_kernel(x_ptr, out_ptr, COUNT: tl.constexpr):  # type: ignore[no-untyped-def]
    offsets = tl.arange(0, COUNT)
    tl.store(out_ptr + offsets, tl.load(x_ptr + COUNT - 1 - offsets))


def reverse(x: Tensor) -> Tensor:
    """x [a power of two] -> the same, backwards"""
    out = x.new_empty(len(x))
    reverse_kernel[(1,)](x, out, len(x))
    return out
