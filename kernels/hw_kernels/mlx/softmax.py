"""Softmax in MLX: say what happens to whole arrays, and leave the programs, blocks and masks to the library.

Each line only adds to a graph. The graph runs when `to_torch` reads the values. It runs one operation at a time, and
each operation reads and writes a whole array. A masked score is −inf, and gets weight 0.
"""

import mlx.core as mx
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def softmax_graph(x: mx.array) -> mx.array:
    # SOLUTION: work in fp32 along the last axis, without `mx.softmax`. Subtract each row's maximum before `mx.exp`.
    x = x.astype(mx.float32)
    top = mx.max(x, axis=-1, keepdims=True)
    weights = mx.exp(x - mx.where(top == -mx.inf, 0, top))  # −inf minus −inf would be NaN
    total = mx.sum(weights, axis=-1, keepdims=True)
    return weights / mx.where(total == 0, 1, total)
    # END SOLUTION


def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    return to_torch(softmax_graph(to_mlx(x)), x.dtype)
