"""Flash attention: scores, softmax and weighted sum in one kernel, with no [queries, keys] matrix in memory.

A program keeps a tile of queries and loops over the keys. `top` is each row's maximum so far. When a later tile raises
`top`, the sums so far are rescaled. An array carries its strides, so the launcher can put the heads before the tokens
without a copy. A tile is then (one sequence, one head, some tokens, all of their features).

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.

Check your work with `hw check attention --kernels FOLDER`.
"""

import math

import cuda.tile as ct
from torch import Tensor

from hw_kernels.cutile.runtime import ZERO, TileKernel, for_tensor_cores
from hw_kernels.launch import block_for, launcher, tiles

LOG2_E = math.log2(math.e)  # exp(x) = exp2(x · LOG2_E), and exp2 is one instruction


def load_tokens(array, sequence, head, i, TOKENS, FEATURES):
    """Tile i of one head, as a [TOKENS, FEATURES] matrix that is ready for `ct.mma`."""
    tile = ct.load(array, (sequence, head, i, 0), (1, 1, TOKENS, FEATURES), padding_mode=ZERO)
    return for_tensor_cores(tile.reshape((TOKENS, FEATURES)))


@TileKernel
def attention_kernel(
    q, k, v, out, group, scale, CAUSAL: ct.Constant[bool],
    BLOCK_M: ct.Constant[int], BLOCK_N: ct.Constant[int], BLOCK_D: ct.Constant[int], BLOCK_DV: ct.Constant[int],
):  # fmt: skip
    # TODO: program (i, head, sequence) owns BLOCK_M queries. As you loop over the keys, keep each row's maximum, sum of
    # weights and weighted sum of values. A padding key scores 0, not −inf, so it still needs a mask.
    raise NotImplementedError("TODO: put your code in place of this line")


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out = q.new_empty(batch, queries, heads, Dv)
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    block = tiles(q, BLOCK_M=(queries, rows), BLOCK_N=(keys, rows))
    attention_kernel[(ct.cdiv(queries, block["BLOCK_M"]), heads, batch)](
        *(x.transpose(1, 2) for x in (q, k, v, out)), heads // kv_heads, scale,
        CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv), **block,
    )  # fmt: skip
    return out
