"""Merge attention: a query's keys were cut into parts, and each part gave an output and a log-sum-exp.

    lse = log Σ exp(part's lse)        out = Σ exp(part's lse − lse) · part's output

So the parts are averaged by the softmax of their log-sum-exps. A part without keys has −inf, and its output may hold
anything, NaN included. If all of a query's parts are so, it gets zeros and −inf.

The launcher at the end gives the shapes. A stride that it passes is that one input's, counted in elements, and a tuple
of strides follows the order of the axes. Along the last axis the step is always 1, and new outputs are contiguous.
Check it with `hw check merge_attention`; --hint and --debug help.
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
