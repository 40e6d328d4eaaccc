"""Kernels without products, on which the predictor's constants were fitted."""

from typing import Any

import torch
import torch.nn.functional as F
import triton
import triton.language as tl
from torch import Tensor

from zoo.job import Job, variants


@triton.jit
def gelu_kernel(x_ptr, out_ptr, n, BLOCK: tl.constexpr, INTERLEAVED: tl.constexpr):
    for block in range(tl.program_id(0), tl.cdiv(n, BLOCK), tl.num_programs(0)):
        i = block + tl.arange(0, BLOCK) * tl.cdiv(n, BLOCK) if INTERLEAVED else block * BLOCK + tl.arange(0, BLOCK)
        x = tl.load(x_ptr + i, mask=i < n).to(tl.float32)
        tl.store(out_ptr + i, 0.5 * x * (1 + tl.erf(x * 0.70710678)), mask=i < n)


def gelu(x: Tensor, BLOCK: int, num_warps: int = 4, programs: int = 0, interleaved: bool = False) -> Tensor:
    out, grid = torch.empty_like(x), (programs or triton.cdiv(x.numel(), BLOCK),)
    gelu_kernel[grid](x, out, x.numel(), BLOCK, interleaved, num_warps=num_warps)
    return out


@triton.jit
def copy_kernel(x_ptr, out_ptr, M, N, out_m, out_n, BM: tl.constexpr, BN: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)[:, None]
    n = tl.program_id(1) * BN + tl.arange(0, BN)[None, :]
    inside = (m < M) & (n < N)
    tl.store(out_ptr + m * out_m + n * out_n, tl.load(x_ptr + m * N + n, mask=inside), mask=inside)


def copy(x: Tensor, BM: int, BN: int, num_warps: int = 4, out: Tensor | None = None) -> Tensor:
    (M, N), out = x.shape, torch.empty_like(x) if out is None else out
    copy_kernel[triton.cdiv(M, BM), triton.cdiv(N, BN)](x, out, M, N, *out.stride(), BM, BN, num_warps=num_warps)
    return out


def transpose(x: Tensor, **tile: Any) -> Tensor:
    return copy(x, out=x.new_empty(x.shape[::-1]).T, **tile).T


@triton.jit
def softmax_kernel(x_ptr, out_ptr, M, N, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    m, n = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    inside = (m < M) & (n < N)
    x = tl.load(x_ptr + m * N + n, mask=inside, other=-1e30).to(tl.float32)
    weights = tl.exp(x - tl.max(x, 1)[:, None])
    tl.store(out_ptr + m * N + n, weights / tl.sum(weights, 1)[:, None], mask=inside)


@triton.jit
def three_pass_kernel(x_ptr, out_ptr, M, N, ROWS: tl.constexpr, BLOCK: tl.constexpr):
    m, n = tl.program_id(0) * ROWS + tl.arange(0, ROWS)[:, None], tl.arange(0, BLOCK)[None, :]
    top, total = tl.full([ROWS, 1], -1e30, tl.float32), tl.zeros([ROWS, BLOCK], tl.float32)
    for start in range(0, N, BLOCK):
        x = tl.load(x_ptr + m * N + start + n, mask=(m < M) & (start + n < N), other=-1e30).to(tl.float32)
        top = tl.maximum(top, tl.max(x, 1)[:, None])
    for start in range(0, N, BLOCK):
        x = tl.load(x_ptr + m * N + start + n, mask=(m < M) & (start + n < N), other=-1e30).to(tl.float32)
        total += tl.exp(x - top)
    scale = 1 / tl.sum(total, 1)[:, None]
    for start in range(0, N, BLOCK):
        inside = (m < M) & (start + n < N)
        x = tl.load(x_ptr + m * N + start + n, mask=inside).to(tl.float32)
        tl.store(out_ptr + m * N + start + n, tl.exp(x - top) * scale, mask=inside)


def softmax(x: Tensor, ROWS: int, num_warps: int, BLOCK: int = 0) -> Tensor:
    (M, N), out, kernel = x.shape, torch.empty_like(x), three_pass_kernel if BLOCK else softmax_kernel
    kernel[(triton.cdiv(M, ROWS),)](x, out, M, N, ROWS, BLOCK or triton.next_power_of_2(N), num_warps=num_warps)
    return out


@triton.jit
def sum_kernel(x_ptr, out_ptr, M, N, m_stride, n_stride, BM: tl.constexpr, BN: tl.constexpr, SPLIT: tl.constexpr):
    m = tl.program_id(0) * BM + tl.arange(0, BM)
    total = tl.zeros([BM, BN], tl.float32)
    for start in range(tl.program_id(1) * BN, N, BN * tl.num_programs(1)):
        n = start + tl.arange(0, BN)[None, :]
        total += tl.load(x_ptr + m[:, None] * m_stride + n * n_stride, mask=(m[:, None] < M) & (n < N), other=0.0)
    if SPLIT:
        tl.atomic_add(out_ptr + m, tl.sum(total, 1), mask=m < M)
    else:
        tl.store(out_ptr + m, tl.sum(total, 1), mask=m < M)


def row_sum(x: Tensor, BM: int, BN: int, splits: int = 1, num_warps: int = 4) -> Tensor:
    M, N = x.shape
    out = (x.new_zeros if splits > 1 else x.new_empty)(M, dtype=torch.float32)
    sum_kernel[triton.cdiv(M, BM), splits](x, out, M, N, *x.stride(), BM, BN, splits > 1, num_warps=num_warps)
    return out


@triton.jit
def gather_kernel(ids_ptr, table_ptr, out_ptr, width, BLOCK: tl.constexpr):
    row = tl.load(ids_ptr + tl.program_id(0))
    for start in range(0, width, BLOCK):
        n = start + tl.arange(0, BLOCK)
        tl.store(out_ptr + tl.program_id(0) * width + n, tl.load(table_ptr + row * width + n))


def gather(ids: Tensor, table: Tensor, BLOCK: int, num_warps: int) -> Tensor:
    out = table.new_empty(len(ids), table.shape[1])
    gather_kernel[(len(ids),)](ids, table, out, table.shape[1], BLOCK, num_warps=num_warps)
    return out


def on_a_matrix(name: str, shapes: list[tuple[int, int]], reference: Any, kernels: dict[str, Any]) -> list[Job]:
    def job(shape: tuple[int, int]) -> Job:
        return Job(f"{name} {shape[0]}×{shape[1]}", lambda make: (make.input(*shape),), reference, kernels)

    return [job(shape) for shape in shapes]


GELUS = variants(
    gelu, "BLOCK num_warps programs interleaved",
    (16, 1), (128, 4), (256, 1), (1024, 4), (8192, 4), (32768, 4), (1024, 4, 8), (1024, 4, 132), (4096, 8, 264),
    (128, 4, 528), (1024, 4, 0, True), (128, 4, 0, True),
)  # fmt: skip
TILES = (1, 256), (256, 1), (4, 4, 1), (8, 8), (16, 16), (64, 64), (128, 128), (256, 256), (128, 4), (4, 128)
SOFTMAXES = variants(
    softmax, "ROWS num_warps BLOCK",
    (1, 1), (1, 4), (1, 16), (1, 32), (4, 4), (16, 4), (32, 4), (1, 1, 32), (1, 4, 128), (1, 4, 1024), (16, 4, 64),
    (128, 4, 1), (32, 4, 8), (1, 1, 1),
)  # fmt: skip
WIDE_SOFTMAXES = variants(softmax, "ROWS num_warps BLOCK", (1, 4, 256), (1, 4, 2048), (1, 16, 16384), (8, 4, 512))
SUMS = variants(
    row_sum, "BM BN splits num_warps",
    (1, 1024), (1, 64), (1, 32, 1, 1), (8, 256), (128, 1), (32, 32), (64, 128), (128, 8, 32), (1, 128, 16),
    (256, 1, 512), (16, 16, 64, 1),
)  # fmt: skip
TOTALS = variants(row_sum, "BM BN splits", (1, 4096), (1, 1024, 128), (1, 1024, 4096), (1, 128, 32768), (1, 8192, 512))

JOBS = [
    *on_a_matrix("gelu", [(32, 1280), (1500, 1536), (4096, 5120)], F.gelu, GELUS),
    *on_a_matrix("copy", [(4096, 4096)], torch.clone, variants(copy, "BM BN num_warps", *TILES)),
    *on_a_matrix("transpose", [(1500, 1280), (4096, 8192)], torch.t, variants(transpose, "BM BN num_warps", *TILES)),
    *on_a_matrix("softmax", [(64, 1024), (1500, 1500), (16384, 2048)], lambda x: x.softmax(-1), SOFTMAXES),
    *on_a_matrix("softmax", [(32, 102400), (512, 65536)], lambda x: x.softmax(-1), WIDE_SOFTMAXES),
    *on_a_matrix("row sum", [(512, 2048), (8192, 4096)], lambda x: x.sum(-1), SUMS),
    *on_a_matrix("total", [(1, 2**22)], lambda x: x.sum(-1), TOTALS),
    Job("column sum 4096×4096", lambda make: (make.input(4096, 4096).T,), lambda x: x.sum(-1), SUMS),
    Job(
        "gather 2048 of 16384×1024",
        lambda make: (make.shuffled(16384)[:2048], make.input(16384, 1024)),
        lambda ids, table: table[ids],
        variants(gather, "BLOCK num_warps", (1024, 4), (128, 4), (32, 1), (4, 1)),
    ),
]
