"""Tile sizes, chosen on an H100. On a card with less shared memory the pipelines get shorter.

Each new tile size needs a new compilation. So from 512 tokens on, a tile size depends on a prompt's length only through
whether the length is over MANY_ROWS.
"""

from typing import NamedTuple

import torch
import triton
from torch import Tensor

from hw_kernels.cards import card_of
from hw_kernels.launch import block_for, tiles
from scratch_reference.fp8 import DEPTH
from scratch_reference.moe import Routing

MATVEC_ROWS = 2  # up to this many rows, a product is faster without tensor cores
FEW_ROWS = 64  # up to this many rows, reading the weight is a product's whole cost
FEW_FP8_ROWS = 128  # the same for a weight in fp8
FEW_SEQUENCES = 16  # up to this many, a program of MLA decode has only a few tiles of keys
NARROW = 256  # a weight with no more rows than this, such as a router's, gives too few large tiles
LARGE_GROUP = 128  # from this many rows on, an expert in fp8 gets large tiles
SHORT_PROMPT = 512  # with fewer tokens than this, the usual tiles leave many multiprocessors idle
MANY_ROWS = 4096  # above this many rows, every multiprocessor gets enough tiles, whatever the tile size


class Tile(NamedTuple):
    m: int = 1
    n: int = 1
    k: int = 2048  # for 16-bit elements; a matmul in fp32 gets half
    warps: int = 4
    stages: int = 1
    per_processor: int = 1  # the target number of programs per multiprocessor, when the keys can be split
    ahead: int = 0  # how many columns ahead a grouped GEMM prefetches its weights


# Tiles for the weight shapes where the default tile is not the fastest.
MATVEC_TILES = {
    (2048, 2048): Tile(n=2),
    (1280, 5120): Tile(n=2, warps=8),
    (3840, 1280): Tile(n=8),
}
TMA_TILES = {
    (5120, 1280): Tile(128, 256, 64, 8, 4),
    (2048, 2048): Tile(128, 64, 64, 4, 6),
    (2048, 6144): Tile(128, 64, 64, 4, 6),
}
FP8_TILE = Tile(64, 128, DEPTH, 4, 3)
SPARSE_TILES = (64, 64, 2), (32, 32, 2), (16, 32, 2), (16, 16, 2), (16, 16, 1), (8, 16, 1)  # heads, keys, stages
GRADIENT_TILE = Tile(128, 256, 64, 8, 4)
ROUTER_TILE = Tile(n=4)
ROUTER_DOT_TILE = Tile(m=8, n=16, k=2048, warps=8)
SHORT_TILE = Tile(m=16, n=16, k=1024)
MERGE_PROJECT_TILE = Tile(n=32)


def bits(weight: Tensor) -> int:
    """The bits of one number. An int32 holds eight numbers."""
    return 4 if weight.dtype == torch.int32 else 8 * weight.itemsize


def few_rows(N: int, bits: int) -> int:
    """Up to this many rows of x, a product has narrow tiles. A small weight gives few tiles, so its limit is higher."""
    if bits == 8:
        return FEW_FP8_ROWS
    return 2 * FEW_ROWS if N <= 1024 else FEW_ROWS


def is_large(M: int, weight: Tensor) -> bool:
    """Whether a product gains from large tiles."""
    return few_rows(len(weight), bits(weight)) < M and len(weight) > NARROW


def is_short(x: Tensor, weight: Tensor) -> bool:
    """Whether all of x [M, K] fits in one program, and the programs are so few that each may load all of x."""
    fits = len(x) <= SHORT_TILE.m and x.shape[1] <= SHORT_TILE.k
    return fits and weight.dtype == torch.bfloat16 and len(weight) <= 4096


def matvec_tile(N: int, K: int, bits: int) -> Tile:
    """Give each program a few whole rows. It then loads about 16 KB at a time, and no sum crosses programs.

    A tile has at least two rows, because SwiGLU needs a gate row and an up row in the same program.
    """
    if bits == 4:
        return Tile(n=4 if K > 2048 else 8, warps=2)
    if bits == 8:
        return Tile(n=4 if K > 2048 else 8)
    if K <= 1024:
        return Tile(n=8 if N > 2048 else 4 if N > 256 else 2)
    return MATVEC_TILES.get((N, K), Tile(n=4 if N > 256 else 2))


def ranks_logits(routing: Routing, routed: int, bits: int) -> bool:
    """Whether the kernels for a token or two find their experts themselves. With 64 experts, `route` is quicker."""
    return not routing.sigmoid and routing.groups == 1 and routed <= 32 and bits == 16


def expert_down_tile(tokens: int, K: int, bits: int) -> Tile:
    if bits == 4:
        return Tile(n=4, warps=2 if K <= 512 else 8)
    if bits == 8:
        return Tile(n=2 if K <= 512 else 1, warps=2)
    return Tile(n=4) if K <= 512 else Tile(n=1, warps=8 // tokens)


def int4_tile(rows: float) -> Tile:
    """A program unpacks and multiplies by turns. Small tiles let several programs share a multiprocessor."""
    return Tile(16, 64, 128, 4, 3) if rows <= 16 else Tile(64, 128, 64, 4, 4)


def matmul_tile(M: int, N: int, K: int, bits: int) -> Tile:
    """With few rows, use narrow tiles, so that every multiprocessor helps to read the weight."""
    if bits == 4:
        return int4_tile(M)
    if bits == 8:
        return FP8_TILE if M > FEW_FP8_ROWS else Tile(min(block_for(M), 64), 16 if N <= 4096 else 64, DEPTH, 4, 6)
    if N <= NARROW and M > 32:
        return Tile(16, 32, 256, 4, 4) if M <= MANY_ROWS else Tile(64, 64, 128, 4, 6)
    if few_rows(N, bits) < M:
        return Tile(128, 256 if N > 65536 else 128, 64, 8, 4)
    if M > FEW_ROWS:
        return Tile(64, 32, 128, 4, 8)
    rows = min(block_for(M), 64)
    if K <= 1024 and N <= 2560 and rows == 16:
        return Tile(16, 16, 128, 2, 8)
    if N <= 2560:
        return Tile(rows, 16, 512, 4, 4) if K >= 4096 and rows <= 32 else Tile(rows, 16, 256, 4, 6)
    return Tile(rows, 32, 128, 4, 6) if N <= 8192 else Tile(rows, 64, 128, 4, 4)


def tma_tile(M: int, N: int, K: int) -> Tile:
    """Large tiles load the fewest bytes per FLOP. But if tiles are few, multiprocessors are idle in the last round."""
    small_tiles = triton.cdiv(M, 64) * triton.cdiv(N, 64)
    if M < SHORT_PROMPT and small_tiles <= 256:
        return Tile(64, 64, 128, 4, 6) if small_tiles <= 128 else Tile(64, 128, 128, 4, 4)
    return Tile(128, 256, 64, 8, 3) if M > MANY_ROWS else TMA_TILES.get((N, K), Tile(128, 128, 64, 4, 5))


def fp8_tma_tile(M: int) -> Tile:
    return Tile(128, 256, DEPTH, 8, 4) if M >= MANY_ROWS else Tile(128, 128, DEPTH, 8, 3)


def grouped_tile(rows_per_expert: float, bits: int, is_down: bool = False) -> Tile:
    """`is_down` marks the second of an expert's two products."""
    if bits == 4:
        return int4_tile(2 * rows_per_expert)
    if bits == 8:
        return FP8_TILE if rows_per_expert > 24 else Tile(16 if rows_per_expert <= 8 else 32, 64, DEPTH, 4, 4)
    if rows_per_expert <= 6:
        return Tile(16, 32, 256, 4, 3)
    if rows_per_expert <= (32 if is_down else 24):
        return Tile(64, 128, 128, 8, 4)
    return Tile(64, 128, 64, 4, 3, ahead=128) if rows_per_expert <= 48 else Tile(128, 256, 64, 8, 4, ahead=256)


def holds_whole_rows(tile: Tile, x: Tensor) -> bool:
    width = block_for(x.shape[1])
    return x.itemsize == 2 and width <= tile.k and (tile.m + tile.n) * width * 2 <= card_of(x).shared_memory


def fuses_router(x: Tensor) -> bool:
    """Whether the norm and the router share a launch for x [tokens, width]."""
    return len(x) < SHORT_PROMPT if holds_whole_rows(ROUTER_DOT_TILE, x) else len(x) <= FEW_ROWS


def router_dot_tile(x: Tensor, routed: int) -> Tile:
    """A wide tile repeats each token's norm less often. It pays only if there are still enough programs."""
    wide = ROUTER_DOT_TILE._replace(n=32)
    return wide if len(x) > 2 * FEW_ROWS and routed > wide.n and holds_whole_rows(wide, x) else ROUTER_DOT_TILE


def sorts_tokens(x: Tensor, gate_up: Tensor, slots: int) -> bool:
    """Whether an MoE layer sorts its tokens by expert.

    Without a sort, every program searches for its own tokens, and an expert's tiles run one after another. With more
    tokens than a tile holds, that is quicker only for small experts that seldom need a second tile.
    """
    if bits(gate_up) != 16:  # only with 16 bits is a taller tile free
        return len(x) > 16
    is_light = gate_up[0].nbytes <= 2**21 and len(x) * slots <= 40 * len(gate_up)
    return len(x) > FEW_ROWS and not (is_light and fuses_router(x))


def unsorted_tile(tokens: int, bits: int) -> Tile:
    if bits != 16:
        return grouped_tile(1, bits)
    if tokens <= FEW_ROWS:
        return Tile(block_for(tokens), 64, 128, 4, 5 if tokens <= 16 else 4 if tokens <= 32 else 3)
    return Tile(64, 128, 64, 4, 3)


def flash_tile(D: int, heads_in_all: int) -> Tile:
    if D <= 64:
        return Tile(128, 64, D, 4, 3) if heads_in_all <= 24 else Tile(64, 128, D, 4, 2)
    return Tile(128, 64, D, 8, 3 if D <= 128 else 2)


def flash_backward_tile(D: int) -> Tile:
    """Several programs share a multiprocessor, so one program's exponentials run during another program's products."""
    return Tile(64, 64, D, 4, 3 if D <= 64 else 2)


def decode_tile(programs: int, capacity: int, D: int) -> Tile:
    """With few programs, short tiles are fastest. With many programs, long tiles and a pipeline are fastest."""
    if capacity <= 512:
        return Tile(n=8192 // D) if programs <= 128 else Tile(n=32, warps=1)
    if programs > 128:
        return Tile(n=8192 // D, stages=2, per_processor=16)
    if capacity > MANY_ROWS:
        return Tile(n=64, warps=D // 32 or 1, stages=4, per_processor=4)
    warps = 4 if D <= 64 and programs > 32 else 8
    return Tile(n=128 if D <= 64 else 64, warps=warps, per_processor=min(triton.cdiv(programs, 8), 4))


def mla_tile(q: Tensor, programs: int) -> Tile:
    """The lookup of a page takes stages too. So three stages hold one tile of keys, and five stages hold two."""
    two_programs_fit = 2 * (64 + 16) * q.shape[-1] * 2 <= card_of(q).shared_memory  # 64 keys and 16 heads each
    if programs <= FEW_SEQUENCES or not two_programs_fit:
        return Tile(n=32, warps=8 if programs <= 4 else 4, stages=2, per_processor=2 if programs <= 64 else 8)
    if programs <= 32:
        return Tile(n=32, stages=5, per_processor=2)
    return Tile(n=64, stages=3, per_processor=2 if programs <= 64 else 6)


def mla_page_splits(q: Tensor, programs: int, pages: int) -> int:
    """Splits give every multiprocessor work, and even out the sequences' lengths. But they make the merge slower."""
    processors = card_of(q).processors
    wanted = 1 if programs > processors else 2 if programs > 96 else max(3, processors // programs)
    return min(wanted, pages, max(8, pages // 8))


def merge_warps(width: int) -> int:
    """Two warps share their sums through barriers. That pays only for a wide head."""
    return 1 if width <= 64 else 2


def sort_tile(tokens: int) -> Tile:
    """With eight slots for each token, one block holds all the slots of a decode step."""
    if tokens <= FEW_ROWS:
        return Tile(n=512)
    return Tile(n=2048, warps=8) if tokens <= 256 else Tile(n=4096, warps=16)


def absorb_tile(batch: int) -> Tile:
    if batch <= FEW_SEQUENCES:
        return Tile(m=16, n=32, warps=8 if batch <= MATVEC_ROWS else 4)
    return Tile(m=16, n=128) if batch <= FEW_ROWS else Tile(m=128, n=64, warps=8)


def head_tile(M: int) -> Tile:
    return Tile(16, 32, 256, 4, 3) if M <= FEW_ROWS else Tile(64, 64, 128, 4, 4)


def matvec_launch(tile: Tile, x: Tensor, N: int, K: int, whole_row: bool) -> dict[str, int]:
    block_k = block_for(K) if whole_row else min(block_for(K), tile.k)
    block_n = min(tiles(x, BLOCK_N=(N, tile.n))["BLOCK_N"], 2**20 // block_k)  # Triton's limit on a block
    return {"BLOCK_N": block_n, "BLOCK_K": block_k, "num_warps": tile.warps}


def gemm_launch(tile: Tile, x: Tensor, weight: Tensor, M: int) -> dict[str, int]:
    """For an fp8 weight, the scales fix the size of a step along K."""
    N, K, scaled = weight.shape[-2], x.shape[-1], bits(weight) == 8
    depth = DEPTH if scaled else tile.k * 2 // x.itemsize
    stage_bytes = (tile.m * x.itemsize + tile.n * (1 if scaled else x.itemsize)) * depth
    return {
        **tiles(x, BLOCK_M=(M, tile.m), BLOCK_N=(N, tile.n)),
        **({"BLOCK_K": depth} if scaled else tiles(x, BLOCK_K=(K, depth))),
        "num_warps": tile.warps,
        "num_stages": min(tile.stages, card_of(x).shared_memory // stage_bytes),
    }


def packed_launch(q: Tensor, rows: int, kv_heads: int, capacity: int, D: int, Dv: int) -> dict[str, int]:
    """A row is one query of one head. Tiles shrink until the queries and a tile of keys and values fit."""
    card, row_bytes = card_of(q), block_for(max(D, Dv)) * q.itemsize
    size = next(size for size in (64, 32, 16) if 4 * size * row_bytes <= card.shared_memory or size == 16)
    most_splits = 2.5 * card.processors / (triton.cdiv(rows, size) * kv_heads) if capacity > 256 else 1
    splits = next((n for n in (16, 8, 4) if n <= most_splits), 1)
    stages = max(1, min(5 if splits == 1 else 3, (card.shared_memory // (size * row_bytes) - 2) // 2))
    if (D, Dv, splits) == (192, 128, 1) and 7 * 64 * row_bytes <= card.shared_memory:  # MLA's heads, on an H100
        return {**tiles(q, BLOCK_M=(rows, 128), BLOCK_N=(capacity, 64)), "SPLITS": 1, "num_warps": 8, "num_stages": 5}
    block = tiles(q, BLOCK_M=(rows, size), BLOCK_N=(capacity, size))
    return {**block, "SPLITS": splits, "num_warps": 4, "num_stages": stages}


def sparse_launch(q: Tensor, heads: int, topk: int, width: int) -> dict[str, int]:
    """The queries stay in shared memory, beside the keys being loaded. Choose the largest of SPARSE_TILES that fits."""
    rows = (card_of(q).shared_memory - 9000) // (width * q.itemsize)
    m, n, stages = next(
        (each for each in SPARSE_TILES if each[0] <= block_for(heads) and each[0] + each[1] * each[2] <= rows),
        SPARSE_TILES[-1],
    )
    return {**tiles(q, BLOCK_H=(heads, m), BLOCK_N=(topk, n)), "num_warps": 8 if m > 16 else 4, "num_stages": stages}


def split_launch(tile: Tile, x: Tensor, programs: int, capacity: int) -> dict[str, int]:
    """Cut a cache's keys into enough splits to give every multiprocessor work. A short cache is not worth the merge."""
    card = card_of(x)
    block_n = tiles(x, BLOCK_N=(capacity, max(16, tile.n * 2 // x.itemsize)))["BLOCK_N"]
    key_tiles = triton.cdiv(capacity, block_n)
    splits = min(key_tiles, max(32, key_tiles // 4), tile.per_processor * card.processors // programs, 128)
    return {
        "SPLITS": max(1, splits) if key_tiles > 4 else 1,
        "BLOCK_N": block_n,
        "num_warps": tile.warps,
        "num_stages": tile.stages if card.shared_memory > 2**17 else 1,
    }
