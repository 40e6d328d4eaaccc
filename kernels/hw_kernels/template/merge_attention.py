"""Merge attention: a query's keys were cut into parts, and each part gave an output and a log-sum-exp.

    lse = log Σ exp(part's lse)        out = Σ exp(part's lse − lse) · part's output

So the result is an average of the parts, weighted by the softmax of their log-sum-exps. A part without keys has a
log-sum-exp of −inf, and its output may hold any value, including NaN. If no part of a query has keys, the query gets an
output of zeros and a log-sum-exp of −inf.

The launcher at the end of this file gives the shapes, and passes each input's strides. A stride counts elements, not
bytes. A tuple of strides has one stride per axis, in order. The last axis always has stride 1, and new outputs are
contiguous.
Check your work with `hw check merge_attention`. If you are stuck, add --hint or --debug.
"""

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher


@triton.jit
def merge_attention_kernel(
    partial_ptr, lse_ptr, out_ptr, out_lse_ptr,
    partial_strides, lse_stride, parts, D,
    BLOCK_P: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # TODO: one program owns one query, and a [parts, D] tile. Load the log-sum-exps first: they say which parts'
    # outputs may be read.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def merge_attention(partial: Tensor, lse: Tensor) -> tuple[Tensor, Tensor]:
    """partial [queries, parts, D], lse fp32 [queries, parts] -> [queries, D], fp32 [queries]"""
    queries, parts, D = partial.shape
    out, out_lse = partial.new_empty(queries, D), lse.new_empty(queries)
    merge_attention_kernel[(queries,)](
        partial, lse, out, out_lse,
        partial.stride(), lse.stride(0), parts, D,
        BLOCK_P=triton.next_power_of_2(parts), BLOCK_D=block_for(D),
    )  # fmt: skip
    return out, out_lse
