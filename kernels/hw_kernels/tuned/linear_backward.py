"""Linear's backward pass for Hopper GPUs: two products that load with tensor descriptors. Other cards use `example`."""

from torch import Tensor

from hw_kernels.example.linear_backward import linear_backward as portable_linear_backward
from hw_kernels.launch import as_rows, describable, launcher
from hw_kernels.tuned.common.gradient_product import gradient_product


@launcher
def linear_backward(dy: Tensor, x: Tensor, weight: Tensor, scale: float = 1.0) -> tuple[Tensor, Tensor]:
    """dy [..., N], x [..., K], weight [N, K] -> dx [..., K], dweight [N, K]"""
    dy_rows, x_rows = as_rows(dy), as_rows(x)
    if not describable(dy_rows, x_rows, weight):
        return portable_linear_backward(dy, x, weight, scale)
    dx, dweight = x.new_empty(x.shape), weight.new_empty(weight.shape)
    gradient_product(dy_rows, weight, as_rows(dx), scale)
    gradient_product(dy_rows.T, x_rows, dweight, scale)
    return dx, dweight
