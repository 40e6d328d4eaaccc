"""Every dense layer has one pattern: norm, matrix product, bias, activation, scale, residual.

Every step except the product is optional. The number of rows decides which kernel runs.
"""

import torch
from torch import Tensor

from hw_kernels.launch import as_rows, describable, rows_per_scale
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue, matmul
from hw_kernels.tuned.common.matmul_fp8 import matmul_fp8
from hw_kernels.tuned.common.matmul_short import matmul_short
from hw_kernels.tuned.common.matmul_tma import matmul_tma
from hw_kernels.tuned.common.matvec import matvec
from hw_kernels.tuned.common.norm import Norm, normalized


def project(
    x: Tensor,
    weight: Tensor,
    epilogue: Epilogue,
    norm: Norm | None = None,
    out_dtype: torch.dtype | None = None,
    x_scales: Tensor | None = None,
    weight_scales: Tensor | None = None,
) -> Tensor:
    """x [..., K], weight [N, K] -> [..., N]. With SwiGLU the weight is [2 × N, K]. Each fp8 input needs its scales."""
    rows = as_rows(x)
    out = x.new_empty(len(rows), len(weight) // (2 if epilogue.activation == "swiglu" else 1), dtype=out_dtype)
    if epilogue.residual is not None:
        epilogue = epilogue._replace(residual=as_rows(epilogue.residual).contiguous())

    if len(rows) <= tables.MATVEC_ROWS and x_scales is None:
        matvec(rows, weight, out, epilogue, norm, weight_scales)
    elif tables.is_short(rows, weight) and epilogue.activation == "none" and (norm is None or norm.shift is None):
        matmul_short(rows, weight, out, epilogue, norm)
    else:
        # With many rows, every column of tiles would repeat the norm. A separate kernel that does it once is cheaper.
        rows = rows if norm is None else normalized(rows, norm)
        large = tables.is_large(len(rows), weight) and describable(rows, weight, out, epilogue.residual)
        if large and weight_scales is None:
            matmul_tma(rows, weight, out, epilogue)
        elif (
            large and x_scales is not None and weight_scales is not None and rows_per_scale(weight, weight_scales) >= 64
        ):
            matmul_fp8(rows, weight, out, epilogue, x_scales, weight_scales)
        else:
            matmul(rows, weight, out, epilogue, x_scales, weight_scales)
    return out.view(*x.shape[:-1], out.shape[1])
