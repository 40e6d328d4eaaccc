"""Flash attention in Gluon: a program keeps a block of queries, and loops over the keys.

The softmax of a tile takes about half as long as the tile's two matmuls, and uses other hardware units. So the Hopper
kernel overlaps them, as FlashAttention-3 does: while the threads compute the softmax of one tile, the tensor cores sum
the values of the previous tile. The portable kernel does these steps one after another, for any GPU, type and
alignment.

Query head h reads key head h // group. If `causal` is true, query i sees the keys j ≤ i + keys − queries. The output of
a query that sees no key is all zeros.
"""

import math

import triton
from torch import Tensor
from triton.experimental import gluon
from triton.experimental.gluon import language as gl
from triton.experimental.gluon.language.nvidia.ampere import mma_v2
from triton.experimental.gluon.language.nvidia.hopper import mbarrier, tma, warpgroup_mma, warpgroup_mma_wait

from hw_kernels.cards import card_of
from hw_kernels.gluon import runtime
from hw_kernels.launch import block_for, describable, launcher

PORTABLE_TILE = {"BLOCK_M": 64, "BLOCK_N": 32, "num_warps": 4}
HOPPER_TILES = {  # each key is the largest head size for that tile
    64: {"BLOCK_M": 64, "BLOCK_N": 64, "STAGES": 2, "num_warps": 4},
    128: {"BLOCK_M": 128, "BLOCK_N": 128, "STAGES": 3, "num_warps": 8},
    256: {"BLOCK_M": 128, "BLOCK_N": 64, "STAGES": 2, "num_warps": 8},
}
FEW_QUERIES_TILE = {"BLOCK_M": 64, "BLOCK_N": 64, "STAGES": 3, "num_warps": 4}  # keeps more processors busy


@gluon.jit
def keys_seen(query, queries, keys, CAUSAL: gl.constexpr):
    """How many keys a query sees. The visible keys are always the first keys."""
    seen = keys
    if CAUSAL:
        seen = gl.minimum(query + 1 + keys - queries, keys)
    return seen


@gluon.jit
def hide(scores, first, start, queries, keys, CAUSAL: gl.constexpr):
    """Mask the tile of scores at query `first` and key `start`. Most tiles are fully visible, and skip the mask."""
    LAYOUT: gl.constexpr = scores.type.layout
    if start + scores.shape[1] > keys_seen(first, queries, keys, CAUSAL):
        i, j = runtime.indices(scores.shape[0], scores.shape[1], LAYOUT)
        scores = gl.where(j < keys_seen(first + i, queries, keys, CAUSAL) - start, scores, float("-inf"))
    return scores


@gluon.jit
def no_keys_yet(ROWS: gl.constexpr, SCORES: gl.constexpr):
    """Each row's initial maximum and sum of weights. A maximum of −inf would give NaN on a masked tile."""
    LAYOUT: gl.constexpr = gl.SliceLayout(1, SCORES)
    return gl.full([ROWS], -1e30, gl.float32, LAYOUT), gl.zeros([ROWS], gl.float32, LAYOUT)


@gluon.jit
def weigh(scores, top, total, scale):
    """One step of the online softmax, in base 2. Returns the weights, the rescaling factor, the maximum and the sum."""
    new_top = gl.maximum(top, gl.max(scores, axis=1) * scale)
    shrink = gl.exp2(top - new_top)
    weights = gl.exp2(scores * scale - new_top[:, None])
    return weights, shrink, new_top, total * shrink + gl.sum(weights, axis=1)


@gluon.jit
def scale_rows(acc, factors):
    return acc * gl.convert_layout(factors, gl.SliceLayout(1, acc.type.layout), assert_trivial=True)[:, None]


@gluon.jit(do_not_specialize=["queries", "keys"])
def attention_kernel(
    q_ptr, k_ptr, v_ptr, out_ptr,
    q_strides, k_strides, v_strides, queries, keys, heads, group, D, Dv, scale,
    CAUSAL: gl.constexpr, BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, BLOCK_D: gl.constexpr, BLOCK_DV: gl.constexpr,
):  # fmt: skip
    # A warp has whole rows, so the softmax needs no other warp.
    PRODUCT: gl.constexpr = gl.NVMMADistributedLayout([2, 0], [gl.num_warps(), 1], instr_shape=[16, 8])
    LEFT: gl.constexpr = runtime.operand(0, PRODUCT, q_ptr.dtype.element_ty)
    RIGHT: gl.constexpr = runtime.operand(1, PRODUCT, q_ptr.dtype.element_ty)
    # SOLUTION: program (head, i, sequence) owns BLOCK_M queries. For each tile of keys: `mma_v2`, `hide`, `weigh`, and
    # `mma_v2` again, with the operands converted to LEFT and RIGHT. `scale` is already in base 2, but may be negative.
    head, first, sequence = gl.program_id(0).to(gl.int64), gl.program_id(1) * BLOCK_M, gl.program_id(2).to(gl.int64)
    q_ptr += sequence * q_strides[0] + head * q_strides[2]
    k_ptr += sequence * k_strides[0] + head // group * k_strides[2]
    v_ptr += sequence * v_strides[0] + head // group * v_strides[2]

    q = gl.convert_layout(runtime.load_tile(q_ptr, q_strides[1], first, 0, queries, D, BLOCK_M, BLOCK_D), LEFT)
    top, total = no_keys_yet(BLOCK_M, PRODUCT)
    zeros = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, PRODUCT)
    acc = gl.zeros([BLOCK_M, BLOCK_DV], gl.float32, PRODUCT)
    for start in range(0, keys_seen(first + BLOCK_M - 1, queries, keys, CAUSAL), BLOCK_N):
        k = runtime.load_tile(k_ptr, k_strides[1], start, 0, keys, D, BLOCK_N, BLOCK_D)
        v = runtime.load_tile(v_ptr, v_strides[1], start, 0, keys, Dv, BLOCK_N, BLOCK_DV)
        scores = mma_v2(q, gl.convert_layout(k.permute(1, 0), RIGHT), zeros) * scale
        weights, shrink, top, total = weigh(hide(scores, first, start, queries, keys, CAUSAL), top, total, 1.0)
        p = gl.convert_layout(weights.to(v.dtype), LEFT)
        acc = mma_v2(p, gl.convert_layout(v, RIGHT), scale_rows(acc, shrink))

    i, dv = runtime.indices(BLOCK_M, BLOCK_DV, PRODUCT)
    m = first + i
    out = scale_rows(acc, 1 / gl.where(total == 0, 1.0, total))
    gl.store(out_ptr + ((sequence * queries + m) * heads + head) * Dv + dv, out, mask=(m < queries) & (dv < Dv))
    # END SOLUTION


@gluon.jit
def request_step(ring, step, tiles, k, v, sequence, head):
    """Step s loads the keys of tile s and the values of tile s − 1. So there is one more step than there are tiles."""
    start = step * k.block_shape[2]
    earlier = start - k.block_shape[2]
    runtime.request(ring, step, k, [sequence, head, start, 0], v, [sequence, head, earlier, 0], step <= tiles)


@gluon.jit
def as_matrix(block):
    """[1, 1, tokens, size] -> [tokens, size]"""
    return block.reshape([block.shape[2], block.shape[3]])


@gluon.jit
def start_scores(query, key, zeros, D: gl.constexpr):
    """Start query · keyᵀ, without waiting for it. MLA's heads of 192 lie in blocks of 256, so skip their padding."""
    query, key = as_matrix(query), as_matrix(key)
    if D == 192:
        tail, key_tail = query.slice(128, 64, dim=1), key.slice(128, 64, dim=1)
        zeros = warpgroup_mma(tail, key_tail.permute([1, 0]), zeros, use_acc=False, is_async=True)
        query, key = query.slice(0, 128, dim=1), key.slice(0, 128, dim=1)
    return warpgroup_mma(query, key.permute([1, 0]), zeros, use_acc=D == 192, is_async=True)


@gluon.jit(do_not_specialize=["queries", "keys"])
def hopper_attention_kernel(
    q, k, v, out, queries, keys, scale,
    D: gl.constexpr, GROUP: gl.constexpr, CAUSAL: gl.constexpr,
    BLOCK_M: gl.constexpr, BLOCK_N: gl.constexpr, STAGES: gl.constexpr,
):  # fmt: skip
    BLOCK_DV: gl.constexpr = v.block_shape[3]
    SCORES: gl.constexpr = runtime.warpgroup_product(BLOCK_N, gl.num_warps())
    SUMS: gl.constexpr = runtime.warpgroup_product(BLOCK_DV, gl.num_warps())
    WEIGHTS: gl.constexpr = runtime.operand(0, SUMS, v.dtype)
    # The last queries have the most keys, so they start first, and the short programs fill the gaps at the end.
    head, first, sequence = gl.program_id(0), (gl.num_programs(1) - 1 - gl.program_id(1)) * BLOCK_M, gl.program_id(2)
    tiles = gl.maximum(gl.cdiv(keys_seen(first + BLOCK_M - 1, queries, keys, CAUSAL), BLOCK_N), 1)
    # SOLUTION: step 0 computes only scores, and step `tiles` only sums values. In every other step, call
    # `start_scores`, start the other matmul, wait for the scores only, and `weigh` them while that matmul runs. Receive
    # exactly the steps that you request.
    query = runtime.buffer_for(q)
    query_landed = gl.allocate_shared_memory(gl.int64, [1], mbarrier.MBarrierLayout())
    mbarrier.init(query_landed, count=1)
    ring = runtime.open_ring(k, v, STAGES)
    mbarrier.expect(query_landed, q.block_type.nbytes)
    runtime.start_load(q, [sequence, head, first, 0], query_landed, query)
    for early in gl.static_range(STAGES):
        request_step(ring, early, tiles, k, v, sequence, head // GROUP)

    top, total = no_keys_yet(BLOCK_M, SCORES)
    zeros = gl.zeros([BLOCK_M, BLOCK_N], gl.float32, SCORES)
    acc = gl.zeros([BLOCK_M, BLOCK_DV], gl.float32, SUMS)
    mbarrier.wait(query_landed, phase=0)
    key, value = runtime.receive(ring, 0)
    scores = warpgroup_mma_wait(0, deps=[start_scores(query, key, zeros, D)])
    weights, shrink, top, total = weigh(hide(scores, first, 0, queries, keys, CAUSAL), top, total, scale)
    p = gl.convert_layout(weights.to(v.dtype), WEIGHTS, assert_trivial=True)

    key, value = runtime.receive(ring, 1)
    for step in range(1, tiles):
        scoring = start_scores(query, key, zeros, D)
        request_step(ring, step + STAGES - 1, tiles, k, v, sequence, head // GROUP)
        summing = warpgroup_mma(p, as_matrix(value), acc, is_async=True)
        scores = hide(warpgroup_mma_wait(1, deps=[scoring]), first, step * BLOCK_N, queries, keys, CAUSAL)
        weights, shrink, top, total = weigh(scores, top, total, scale)
        # This wait is a loop, which stops the assembler from moving the next wait above the softmax.
        key, value = runtime.receive(ring, step + 1)
        acc, p = warpgroup_mma_wait(0, deps=[summing, p])  # until now, the tensor cores were reading p's registers
        acc = scale_rows(acc, shrink)
        p = gl.convert_layout(weights.to(v.dtype), WEIGHTS, assert_trivial=True)

    acc = scale_rows(warpgroup_mma(p, as_matrix(value), acc), 1 / gl.where(total == 0, 1.0, total))
    runtime.close_ring(ring)
    mbarrier.invalidate(query_landed)
    runtime.send(out, [sequence, head, first, 0], runtime.buffer_for(out), acc.reshape(1, 1, BLOCK_M, BLOCK_DV))
    tma.store_wait(0)
    # END SOLUTION


def describe_heads(x: Tensor, tokens: int) -> object:
    return runtime.describe(x.transpose(1, 2), 1, 1, tokens, block_for(x.shape[-1]))


@launcher
def attention(q: Tensor, k: Tensor, v: Tensor, scale: float, causal: bool = False) -> Tensor:
    """q [batch, queries, heads, D], k and v [batch, keys, kv_heads, D or Dv] -> [batch, queries, heads, Dv]"""
    (batch, queries, heads, D), (_, keys, kv_heads, Dv) = q.shape, v.shape
    out = q.new_empty(batch, queries, heads, Dv)
    group, scale = heads // kv_heads, scale * math.log2(math.e)
    tile = next((tile for size, tile in HOPPER_TILES.items() if max(D, Dv) <= size), None)
    if tile and tile["BLOCK_M"] > 64 and batch * heads * queries <= 64 * card_of(q).processors:
        tile = FEW_QUERIES_TILE
    if tile and scale > 0 and describable(q, k, v, out):  # this kernel finds a row's maximum before scaling
        m, n = tile["BLOCK_M"], tile["BLOCK_N"]
        hopper_attention_kernel[(heads, triton.cdiv(queries, m), batch)](
            describe_heads(q, m), describe_heads(k, n), describe_heads(v, n), describe_heads(out, m),
            queries, keys, scale, D=D, GROUP=group, CAUSAL=causal, **tile,
        )  # fmt: skip
    else:
        attention_kernel[(heads, triton.cdiv(queries, PORTABLE_TILE["BLOCK_M"]), batch)](
            q, k, v, out,
            q.stride(), k.stride(), v.stride(), queries, keys, heads, group, D, Dv, scale,
            CAUSAL=causal, BLOCK_D=block_for(D), BLOCK_DV=block_for(Dv), **PORTABLE_TILE,
        )  # fmt: skip
    return out
