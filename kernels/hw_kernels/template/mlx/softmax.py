"""Softmax in MLX: say what happens to whole arrays, and leave the programs, blocks and masks to the library.

Each line only adds to a graph. The graph runs when `to_torch` reads the values. It runs one operation at a time, and
each operation reads and writes a whole array. A masked score is −inf, and gets weight 0.

Check your work with `hw check softmax --kernels FOLDER`.
"""

import mlx.core as mx
from torch import Tensor

from hw_kernels.mlx.runtime import to_mlx, to_torch


def softmax_graph(x: mx.array) -> mx.array:
    # TODO: work in fp32 along the last axis, without `mx.softmax`. Subtract each row's maximum before `mx.exp`.
    raise NotImplementedError("TODO: put your code in place of this line")


def softmax(x: Tensor) -> Tensor:
    """x [..., width] -> [..., width]"""
    return to_torch(softmax_graph(to_mlx(x)), x.dtype)
