"""RMSNorm and the router's logits. For a decode batch or a short prompt, they share one launch.

Several programs normalise the same token, which costs less than one more launch. One of them stores the normalised row
for the experts.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import Epilogue
from hw_kernels.tuned.common.norm import Norm, normalized
from hw_kernels.tuned.common.overlap import make_way_and_wait, overlap
from hw_kernels.tuned.common.pieces import load_row, normalize, weight_rows
from hw_kernels.tuned.common.progress import reset
from hw_kernels.tuned.common.projection import project


@triton.jit
def router_kernel(
    x_ptr, gain_ptr, router_ptr, normed_ptr, logits_ptr, progress_ptr, x_stride, router_stride, eps,
    EXPERTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr,
    BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program has one token and a few experts."""
    token, k = tl.program_id(0), tl.arange(0, BLOCK_K)[None, :]
    rows, n = weight_rows(tl.program_id(1), N, "none", BLOCK_N)
    router, gain = load_row(router_ptr + rows[:, None] * router_stride, k, K), load_row(gain_ptr, k, K)
    make_way_and_wait(OVERLAP)
    x = normalize(load_row(x_ptr + token * x_stride, k, K), k, eps, K, False) * gain
    tl.store(normed_ptr + token * K + k, x, mask=(k < K) & (tl.program_id(1) == 0))
    tl.store(logits_ptr + token * N + n, tl.sum(router * x, axis=1)[None, :], mask=n < N)
    reset(progress_ptr, EXPERTS)


@triton.jit(do_not_specialize=["tokens"])
def router_tile_kernel(
    x_ptr, gain_ptr, router_ptr, normed_ptr, logits_ptr, progress_ptr, x_stride, router_stride, eps, tokens,
    EXPERTS: tl.constexpr, N: tl.constexpr, K: tl.constexpr, PARTS: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr, OVERLAP: tl.constexpr,
):  # fmt: skip
    """A program has a tile of tokens, and uses the tensor cores. As in `matmul_short.py`, each warp has a part of K."""
    m = tl.program_id(0) * BLOCK_M + tl.arange(0, BLOCK_M)
    n = tl.program_id(1) * BLOCK_N + tl.arange(0, BLOCK_N)[:, None]
    k = tl.arange(0, PARTS)[:, None, None] * BLOCK_K + tl.arange(0, BLOCK_K)
    router = tl.load(router_ptr + tl.minimum(n, N - 1) * router_stride + k, mask=k < K, other=0.0)
    gain = load_row(gain_ptr, k, K)

    make_way_and_wait(OVERLAP)
    inside = (m[:, None] < tokens) & (k < K)  # [PARTS, BLOCK_M, BLOCK_K]
    x = tl.load(x_ptr + m[:, None] * x_stride + k, mask=inside, other=0.0).to(tl.float32)
    inverse_rms = tl.rsqrt(tl.sum(tl.sum(x * x, axis=2), axis=0) / K + eps)
    x = (x * inverse_rms[None, :, None] * gain).to(router.dtype)
    tl.store(normed_ptr + m[:, None] * K + k, x, mask=inside & (tl.program_id(1) == 0))
    logits = tl.sum(tl.dot(router, x.permute(0, 2, 1)), axis=0)  # [BLOCK_N, BLOCK_M]
    tl.store(logits_ptr + m * N + n, logits, mask=(m < tokens) & (n < N))
    reset(progress_ptr, EXPERTS)


def normed_and_logits(x: Tensor, norm: Norm, router: Tensor, progress: Tensor | None) -> tuple[Tensor, Tensor]:
    """x [tokens, width], router [routed, width] -> [tokens, width], fp32 [tokens, routed]

    If `tables.fuses_router` is true, this can also set the counters `progress` to zero.
    """
    if not tables.fuses_router(x):
        normed = normalized(x, norm)
        return normed, project(normed, router, Epilogue(), out_dtype=torch.float32)
    (tokens, K), N = x.shape, len(router)
    normed, logits = x.new_empty(tokens, K), x.new_empty(tokens, N, dtype=torch.float32)
    arguments = x, norm.gain, router, normed, logits, progress, x.stride(0), router.stride(0), norm.eps
    constants = {"EXPERTS": 0 if progress is None else len(progress), "N": N, "K": K, **overlap(x)}
    if tokens <= tables.FEW_ROWS:
        launch = tables.matvec_launch(tables.ROUTER_TILE, x, N, K, whole_row=True)
        router_kernel[(tokens, triton.cdiv(N, launch["BLOCK_N"]))](*arguments, **constants, **launch)
    else:
        tile = tables.router_dot_tile(x, N)
        block = tiles(x, BLOCK_M=(tokens, tile.m), BLOCK_N=(N, tile.n))
        router_tile_kernel[(triton.cdiv(tokens, block["BLOCK_M"]), triton.cdiv(N, block["BLOCK_N"]))](
            *arguments, tokens, **constants, **block,
            PARTS=tile.warps, BLOCK_K=block_for(triton.cdiv(K, tile.warps)), num_warps=tile.warps,
        )  # fmt: skip
    return normed, logits
