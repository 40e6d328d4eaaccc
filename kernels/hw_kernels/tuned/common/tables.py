"""Tile sizes. They were measured on an H100; on a card with less shared memory the pipelines get shorter."""

from typing import NamedTuple

import triton
from torch import Tensor

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, tiles


class Tile(NamedTuple):
    m: int
    n: int
    k: int  # for 16-bit elements; fp32 gets half
    warps: int
    stages: int


def gemm_launch(tile: Tile, x: Tensor, M: int, N: int, K: int) -> dict[str, int]:
    stage_bytes = (tile.m + tile.n) * tile.k * 2
    return {
        **tiles(x, BLOCK_M=(M, tile.m), BLOCK_N=(N, tile.n), BLOCK_K=(K, tile.k * 2 // x.itemsize)),
        "num_warps": tile.warps,
        "num_stages": min(tile.stages, card_of(x).shared_memory // stage_bytes),
    }


def matvec_launch(x: Tensor, N: int, K: int, whole_row: bool) -> dict[str, int]:
    """A few whole rows for each program: about 16 KB in flight, and no sum across programs."""
    block_k = block_for(K) if whole_row else min(block_for(K), 2048)
    block_n = tiles(x, BLOCK_N=(N, max(2, (8192 if N > 4096 else 4096) // block_k)))["BLOCK_N"]
    return {"BLOCK_N": min(block_n, 2**20 // block_k), "BLOCK_K": block_k, "num_warps": 4}


def matmul_tile(M: int, N: int) -> Tile:
    """With few rows, reading the weight is the whole cost, and narrow tiles put every processor to work on it."""
    if M <= 128:
        rows = min(block_for(M), 64)
        return (
            Tile(rows, 16, 256, 4, 4)
            if N <= 2560
            else Tile(rows, 32, 128, 4, 5)
            if N <= 8192
            else Tile(rows, 64, 128, 4, 4)
        )
    return Tile(128, 128, 64, 8, 4) if M * N >= 96 * 128 * 128 else Tile(64, 64, 64, 4, 5)


def tma_tile(M: int, N: int) -> Tile:
    """The largest tile of which there are enough to keep every processor busy to the end."""
    squares = triton.cdiv(M, 128) * triton.cdiv(N, 128)
    if squares >= 1024:
        return Tile(128, 256, 64, 8, 3)
    return Tile(128, 128, 64, 4, 4) if squares >= 96 else Tile(64, 128, 64, 4, 5)


def grouped_tile(rows_per_expert: float) -> Tile:
    if rows_per_expert <= 8:
        return Tile(16, 64, 128, 4, 4)
    return Tile(64, 128, 64, 4, 4) if rows_per_expert <= 128 else Tile(128, 128, 64, 8, 3)


def flash_tile(D: int) -> Tile:
    return Tile(64, 128, D, 4, 2) if D <= 64 else Tile(128, 64, D, 8, 3 if D <= 128 else 2)


def key_splits(x: Tensor, programs: int, capacity: int, block: int) -> int:
    """Into how many parts to cut a cache's keys so that every processor has work. Each part must then be merged."""
    if capacity <= 4 * block:
        return 1
    return max(1, min(triton.cdiv(capacity, block), 2 * card_of(x).processors // programs, 128))
