"""Merge attention: a query's keys were cut into parts, and each part gave an output and a log-sum-exp.

    lse = log Σ exp(part's lse)        out = Σ exp(part's lse − lse) · part's output

So the result is an average of the parts, weighted by the softmax of their log-sum-exps. A part without keys has a
log-sum-exp of −inf, and its output may hold any value, including NaN. If no part of a query has keys, the query gets an
output of zeros and a log-sum-exp of −inf.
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
    # SOLUTION: one program owns one query, and a [parts, D] tile. Load the log-sum-exps first: they say which parts'
    # outputs may be read.
    query = tl.program_id(0).to(tl.int64)
    part, d = tl.arange(0, BLOCK_P).to(tl.int64), tl.arange(0, BLOCK_D)
    lse = tl.load(lse_ptr + query * lse_stride + part, mask=part < parts, other=float("-inf"))
    has_keys = lse > float("-inf")
    offsets = query * partial_strides[0] + part[:, None] * partial_strides[1] + d[None, :]
    partial = tl.load(partial_ptr + offsets, mask=has_keys[:, None] & (d[None, :] < D), other=0.0)

    top = tl.maximum(tl.max(lse), -1e30)  # −inf minus −inf would be NaN
    share = tl.exp(lse - top)
    total = tl.sum(share)
    out = tl.sum(share[:, None] * partial, axis=0) / tl.where(total == 0, 1.0, total)
    tl.store(out_ptr + query * D + d, out, mask=d < D)
    tl.store(out_lse_ptr + query, top + tl.log(total))
    # END SOLUTION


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
