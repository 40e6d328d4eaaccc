"""The matmul of a backward pass, for Hopper GPUs. Either operand may be stored transposed.

The copy engine loads a tile as it is stored, and the tensor cores can read it from shared memory in either order. So a
transposed operand needs no copy.

A weight's gradient has few tiles, and a long sum over the tokens. That sum is split among several programs, so that
every multiprocessor has work. A second kernel adds the parts in a fixed order, so the result is the same in every run.
"""

import torch
import triton
import triton.language as tl
from torch import Tensor
from triton.tools.tensor_descriptor import TensorDescriptor

from hw_kernels.cards import card_of
from hw_kernels.launch import tiles
from hw_kernels.tuned.common import tables
from hw_kernels.tuned.common.matmul import locate

MOST_SPLITS = 4
SPLIT_COST = 0.05  # an estimate of what each part's trip through memory adds, as a share of the product's time


@triton.jit
def load_tile(matrix, row, column, TRANSPOSED: tl.constexpr):
    return matrix.load([column, row]).T if TRANSPOSED else matrix.load([row, column])


@triton.jit
def gradient_product_kernel(
    a, b, out_ptr, M, N, K, scale,
    A_TRANSPOSED: tl.constexpr, B_TRANSPOSED: tl.constexpr, ADD: tl.constexpr,
    BLOCK_M: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_K: tl.constexpr,
):  # fmt: skip
    i, j = locate(tl.program_id(0), tl.cdiv(M, BLOCK_M), tl.cdiv(N, BLOCK_N))
    split, depth = tl.program_id(1), tl.cdiv(K, BLOCK_K * tl.num_programs(1)) * BLOCK_K
    acc = tl.zeros([BLOCK_M, BLOCK_N], tl.float32)
    for k in range(split * depth, tl.minimum((split + 1) * depth, K), BLOCK_K):
        acc = tl.dot(load_tile(a, i * BLOCK_M, k, A_TRANSPOSED), load_tile(b, k, j * BLOCK_N, B_TRANSPOSED), acc)

    out_ptr += (split.to(tl.int64) * M + i * BLOCK_M) * N
    m = tl.arange(0, BLOCK_M)[:, None]
    halves = tl.split(acc.reshape(BLOCK_M, 2, BLOCK_N // 2).permute(0, 2, 1))
    for half in tl.static_range(2):  # half a tile at a time needs fewer registers
        n = j * BLOCK_N + half * (BLOCK_N // 2) + tl.arange(0, BLOCK_N // 2)[None, :]
        y, inside = halves[half] * scale, (i * BLOCK_M + m < M) & (n < N)
        if ADD:
            y += tl.load(out_ptr + m * N + n, mask=inside, other=0.0)
        tl.store(out_ptr + m * N + n, y, mask=inside)


@triton.jit
def add_parts_kernel(parts_ptr, out_ptr, parts, size, BLOCK_P: tl.constexpr, BLOCK: tl.constexpr):
    offsets = tl.program_id(0).to(tl.int64) * BLOCK + tl.arange(0, BLOCK)
    total = tl.zeros([BLOCK_P, BLOCK], tl.float32)
    for start in range(0, parts, BLOCK_P):
        part = start + tl.arange(0, BLOCK_P)[:, None].to(tl.int64)
        total += tl.load(parts_ptr + part * size + offsets, mask=(part < parts) & (offsets < size), other=0.0)
    tl.store(out_ptr + offsets, tl.sum(total, axis=0), mask=offsets < size)


def add_parts(parts: Tensor, out: Tensor) -> None:
    """fp32 parts [parts, ...] -> out [...]. A program loads many short parts at once, but long parts one by one."""
    size, at_once = out.numel(), 1 if len(parts) <= MOST_SPLITS else 64
    block = tiles(out, BLOCK=(size, 1024 // at_once))
    add_parts_kernel[(triton.cdiv(size, block["BLOCK"]),)](parts, out, len(parts), size, BLOCK_P=at_once, **block)


def describe(matrix: Tensor, rows: int, columns: int) -> tuple[TensorDescriptor, bool]:
    """A descriptor of the matrix as it is stored, and whether that is its transpose."""
    if matrix.stride(1) == 1:
        return TensorDescriptor.from_tensor(matrix, [rows, columns]), False
    return TensorDescriptor.from_tensor(matrix.T, [columns, rows]), True


def gradient_product(a: Tensor, b: Tensor, out: Tensor, scale: float, add: bool = False) -> None:
    """a [M, K] · b [K, N] · scale -> contiguous out [M, N]. With `add`, the product is added to what `out` holds."""
    (M, K), N = a.shape, b.shape[1]
    tile = tables.GRADIENT_TILE
    block = tiles(a, BLOCK_M=(M, tile.m), BLOCK_N=(N, tile.n), BLOCK_K=(K, tile.k))
    m, n, k = block.values()
    count, processors = triton.cdiv(M, m) * triton.cdiv(N, n), card_of(a).processors
    choices = range(1, 2 if add or 32 * k > K else MOST_SPLITS + 1)
    splits = min(choices, key=lambda each: triton.cdiv(count * each, processors) * (1 + SPLIT_COST * each) / each)
    parts = out if splits == 1 else out.new_empty(splits, M, N, dtype=torch.float32)

    (left, a_transposed), (right, b_transposed) = describe(a, m, k), describe(b, k, n)
    gradient_product_kernel[(count, splits)](
        left, right, parts, M, N, K, scale,
        A_TRANSPOSED=a_transposed, B_TRANSPOSED=b_transposed, ADD=add, **block,
        num_warps=tile.warps, num_stages=tile.stages,
    )  # fmt: skip
    if splits > 1:
        add_parts(parts, out)
