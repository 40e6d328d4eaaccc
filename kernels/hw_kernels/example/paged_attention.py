"""A decode step of grouped-query attention, on a cache that is stored in pages.

Each sequence has one new token. Its query and its key are rotated, and its key and its value are stored in the cache.
Then the query attends to all the sequence's keys, up to and including the new key.

Token t of sequence b is in page block_table[b, t // page_size], at row t % page_size. The kernel reads the pages where
they are. Unused rows and unused entries of the table may hold any value, including NaN.

Query head h reads key head h // group. So the query heads of one group can be the rows of a tile, and then each key is
loaded once for the whole group. Memory bandwidth is the limit, so that is the saving that grouped heads are made for.
"""

from collections.abc import Callable

import triton
import triton.language as tl
from torch import Tensor

from hw_kernels.launch import block_for, launcher, tiles
from scratch_reference.fusions import Part


@triton.jit(do_not_specialize=["table_stride"])
def paged_attention_kernel(
    q_ptr, keys_ptr, values_ptr, table_ptr, positions_ptr, out_ptr,
    q_strides, k_strides, v_strides, table_stride, positions_stride, page_size, heads, group, D, scale,
    BLOCK_G: tl.constexpr, BLOCK_N: tl.constexpr, BLOCK_D: tl.constexpr,
):  # fmt: skip
    # SOLUTION: program (key head, sequence) owns the `group` queries that read that key head, and they fit in BLOCK_G
    # rows. Run the online softmax over the sequence's keys. A tile of keys can span pages, so look up each key's page.
    kv_head, sequence = tl.program_id(0).to(tl.int64), tl.program_id(1).to(tl.int64)
    keys_ptr += kv_head * k_strides[2]
    values_ptr += kv_head * v_strides[2]
    member, d = tl.arange(0, BLOCK_G)[:, None], tl.arange(0, BLOCK_D)[None, :]
    head, in_group = kv_head * group + member, (member < group) & (d < D)
    q = tl.load(q_ptr + sequence * q_strides[0] + head * q_strides[2] + d, mask=in_group, other=0.0)
    length = tl.load(positions_ptr + sequence * positions_stride).to(tl.int32) + 1

    top = tl.full([BLOCK_G], float("-inf"), tl.float32)
    total = tl.zeros([BLOCK_G], tl.float32)
    acc = tl.zeros([BLOCK_G, BLOCK_D], tl.float32)
    for start in range(0, length, BLOCK_N):
        n = start + tl.arange(0, BLOCK_N)
        page = tl.load(table_ptr + sequence * table_stride + n // page_size, mask=n < length, other=0).to(tl.int64)
        row, stored = n % page_size, (n[:, None] < length) & (d < D)
        k = tl.load(keys_ptr + (page * k_strides[0] + row * k_strides[1])[:, None] + d, mask=stored, other=0.0)
        v = tl.load(values_ptr + (page * v_strides[0] + row * v_strides[1])[:, None] + d, mask=stored, other=0.0)
        scores = tl.where(n[None, :] < length, tl.dot(q, tl.trans(k)) * scale, float("-inf"))

        new_top = tl.maximum(top, tl.max(scores, axis=1))
        shrink = tl.exp(top - new_top)
        p = tl.exp(scores - new_top[:, None])
        total = total * shrink + tl.sum(p, axis=1)
        acc = tl.dot(p.to(v.dtype), v, acc * shrink[:, None])
        top = new_top

    tl.store(out_ptr + (sequence * heads + head) * D + d, acc / total[:, None], mask=in_group)
    # END SOLUTION


@launcher
def paged_attention(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cos: Tensor,
    sin: Tensor,
    keys: Tensor,
    values: Tensor,
    block_table: Tensor,
    positions: Tensor,
    scale: float,
    *,
    rope: Part,
    cache_append: Callable[..., None],
) -> Tensor:
    """q [batch, 1, heads, D], k and v [batch, 1, kv_heads, D], cos and sin [batch, 1, pairs], the caches keys and
    values [pages, page_size, kv_heads, D], block_table [batch, most_pages], positions [batch, 1] -> q's shape
    """
    # SOLUTION: rotate q and k with `rope`, and store the new key and value with `cache_append`. That op wants all the
    # heads of a token in one row. `flatten(2)` gives such a view, both of a cache and of k or v.
    q, k = rope(q, cos, sin), rope(k, cos, sin)
    cache_append(keys.flatten(2), k.flatten(2), positions, block_table)
    cache_append(values.flatten(2), v.flatten(2), positions, block_table)
    # END SOLUTION

    (batch, _, heads, D), (_, page_size, kv_heads, _) = q.shape, keys.shape
    out, group = q.new_empty(q.shape), heads // kv_heads
    rows = min(64, 16384 // (block_for(D) * q.itemsize))  # several tiles of at most 16 KB must fit in shared memory
    paged_attention_kernel[(kv_heads, batch)](
        q, keys, values, block_table, positions, out,
        q.stride(), keys.stride(), values.stride(), block_table.stride(0), positions.stride(0),
        page_size, heads, group, D, scale,
        BLOCK_G=block_for(group), BLOCK_D=block_for(D), **tiles(q, BLOCK_N=(block_table.shape[1] * page_size, rows)),
    )  # fmt: skip
    return out
