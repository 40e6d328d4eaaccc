"""The example's routing, in a launch that overlaps its neighbours. A kernel can call another kernel as a function."""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.example.route import route_kernel
from hw_kernels.launch import block_for, launcher
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap
from scratch_reference.moe import Routing


@triton.jit
def overlapped_route_kernel(
    logits_ptr, bias_ptr, weights_ptr, experts_ptr, row_stride,
    ROUTED: tl.constexpr, ROUTING: tl.constexpr, BLOCK: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    make_way_and_wait(OVERLAP)
    route_kernel(
        logits_ptr, bias_ptr, weights_ptr, experts_ptr,
        row_stride, ROUTED, ROUTING.top_k, ROUTING.shared, ROUTING.groups, ROUTING.top_groups, ROUTING.scale,
        ROUTING.sigmoid, ROUTING.groups > 1, ROUTING.normalize, BLOCK,
    )  # fmt: skip


@launcher
def route(logits: Tensor, bias: Tensor | None, routing: Routing) -> tuple[Tensor, Tensor]:
    """logits fp32 [tokens, routed], bias [routed] -> weights fp32 and experts int32, both [tokens, top_k + shared]"""
    tokens, routed = logits.shape
    weights = logits.new_empty(tokens, routing.top_k + routing.shared)
    experts = torch.empty_like(weights, dtype=torch.int32)
    overlapped_route_kernel[(tokens,)](
        logits, bias, weights, experts, logits.stride(0),
        ROUTED=routed, ROUTING=routing, BLOCK=block_for(max(routed, routing.shared)),
        num_warps=tables.route_warps(routed), **overlap(logits),
    )  # fmt: skip
    return weights, experts
