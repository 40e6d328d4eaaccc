"""Cases for attention, over a prompt and over a cache."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.attention import (
    wrong_attention,
    wrong_log_sum_exp,
    wrong_new_token,
    wrong_packing,
    wrong_pages,
)
from hw_course.cases.mistakes.rows import unguarded_exp
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, long, model, ragged, traffic
from scratch_reference import attention as reference

# `heads` is (query heads, key heads).
PROMPTS = (
    Case("tiny", batch=1, queries=16, keys=16, heads=(1, 1), D=16),
    Case("several tiles", batch=2, queries=32, keys=48, heads=(2, 2), D=32),
    ragged(batch=1, queries=19, keys=37, heads=(1, 1), D=24),
    Case("grouped heads", batch=1, queries=5, keys=19, heads=(6, 2), D=16),
    Case("strided", batch=2, queries=5, keys=19, heads=(2, 2), D=24, strided=True),
    Case("head size 96", batch=1, queries=3, keys=5, heads=(2, 1), D=96),
    Case("many queries", batch=1, queries=140, keys=5, heads=(1, 1), D=16),
    Case("many keys", batch=1, queries=3, keys=270, heads=(1, 1), D=16),
    traffic(batch=1, queries=256, keys=256, heads=(2, 2), D=64),
)
CAUSAL = (
    Case("causal", batch=1, queries=37, keys=37, heads=(1, 1), D=16, causal=True),
    Case("causal after a cache", batch=1, queries=3, keys=37, heads=(2, 1), D=16, causal=True),
    Case("causal, up to a tile's end", once=True, batch=1, queries=2, keys=64, heads=(1, 1), D=16, causal=True),
    Case("causal, with a wide head", once=True, batch=1, queries=3, keys=37, heads=(1, 1), D=96, causal=True),
    Case("queries with no key", all_masked=True, batch=1, queries=21, keys=3, heads=(1, 1), D=16, causal=True),
)
LARGE = large(batch=1, queries=140, keys=150, heads=(1, 1), D=192)
LARGE_CAUSAL = large("many tiles, causal", batch=1, queries=150, keys=170, heads=(1, 1), D=24, causal=True)
ENCODER = model("encoder", batch=1, queries=1500, keys=1500, heads=(20, 20), D=64)
UNUSED_PAGES = 3  # a small tile that runs past its page then stays in the cache, and the mistake can be named


def lower_scores(q: Tensor, keys: Tensor) -> None:
    """Lower the scores by about 200, so that exp gives 0, by setting the first element of each query and key.

    The last sequence's first key keeps its score, so that sequence's later tiles fall far below the running maximum.
    """
    q[..., 0], keys[..., 0] = 16, -64
    keys[-1, 0, ..., 0] = 0


def scores_cost(q: Tensor, k: Tensor, scale: float, causal: bool = False) -> Cost:
    queries, keys = q.shape[1], k.shape[1]
    hidden = min(queries, keys) * (min(queries, keys) - 1) / 2 if causal else 0
    return Cost(2 * q.numel() / queries * (queries * keys - hidden))


@cases(*PROMPTS, *CAUSAL, LARGE, LARGE_CAUSAL, ENCODER, cost=scores_cost, dots=True, mistakes=[wrong_attention])
def attention_scores(
    make: Maker, batch: int, queries: int, keys: int, heads: tuple[int, int], D: int, causal: bool = False
) -> Arguments:
    return make.input(batch, queries, heads[0], D), make.input(batch, keys, heads[1], D), 0.9 * D**-0.5, causal


@cases(
    *PROMPTS,
    LARGE,
    ENCODER,
    cost=lambda p, v: Cost(2 * int(p.count_nonzero()) * v.shape[-1]),
    flops_by_shape=lambda p, v: 2 * p.numel() * v.shape[-1],
    dots=True,
    rounds=True,
    mistakes=[wrong_attention],
)
def weighted_sum(make: Maker, batch: int, queries: int, keys: int, heads: tuple[int, int], D: int) -> Arguments:
    p = reference.softmax(make.normal(batch, heads[0], queries, keys))
    return make.place(p, torch.float32), make.input(batch, keys, heads[1], D)


@cases(
    *PROMPTS,
    *CAUSAL,
    Case("narrower values", batch=1, queries=19, keys=19, heads=(2, 2), D=24, Dv=16, causal=True),
    Case("large values", extreme=True, batch=1, queries=5, keys=37, heads=(1, 1), D=16, magnitude=8, slack=20),
    Case("scores far below zero", once=True, batch=2, queries=3, keys=37, heads=(1, 1), D=16, lowered=True),
    LARGE,
    LARGE_CAUSAL,
    ENCODER,
    bench("encoder batch", batch=8, queries=1500, keys=1500, heads=(20, 20), D=64),
    bench("grouped", batch=1, queries=4096, keys=4096, heads=(16, 4), D=128, causal=True, slack=2),
    model("latent", batch=1, queries=512, keys=512, heads=(16, 16), D=192, Dv=128, causal=True, slack=2),
    flops_by_shape=lambda q, k, v, *options: scores_cost(q, k, *options).flops * (1 + v.shape[-1] / k.shape[-1]),
    dots=True,
    mistakes=[wrong_attention, unguarded_exp],
)
def attention(make: Maker, Dv: int | None = None, lowered: bool = False, **sizes: Any) -> Arguments:
    q, k, scale, causal = attention_scores(make, **sizes)
    if lowered:
        lower_scores(q, k)
    return q, k, make.input(*k.shape[:-1], Dv or k.shape[-1]), scale, causal


def filled(make: Maker, lengths: Sequence[int], *shape: int) -> Tensor:
    """A cache [batch, *shape], with NaN past each sequence's length."""
    cache = make.input(len(lengths), *shape)
    for rows, length in zip(cache, lengths, strict=True):
        rows[length:] = torch.nan
    return cache


def paged(
    make: Maker, lengths: Sequence[int], page: int, width: int, spare: int = 0, unused: int = 0
) -> tuple[Tensor, Tensor]:
    """Shuffled pages with room for `spare` more tokens a sequence, and their table. Unused entries are invalid.

    The cache ends with `unused` pages that belong to no sequence.
    """
    most = (max(lengths) + spare) // page + 1
    table = make.shuffled(len(lengths) * most).view(len(lengths), most)
    cache = make.input(table.numel() + unused, page, width)
    cache[table] = filled(make, lengths, most * page, width).unflatten(1, (most, page))
    for pages, length in zip(table, lengths, strict=True):
        pages[-(-(length + spare) // page) :] = 2147480000
    return cache, make.integers(table)


@cases(
    Case("tiny", lengths=[3], tokens=1, width=16),
    Case("several tokens", lengths=[0, 5], tokens=3, width=16),
    ragged(lengths=[2, 7], tokens=3, width=37),
    Case("paged", lengths=[3, 9], tokens=4, width=37, page=4),
    Case("strided", lengths=[3, 9], tokens=4, width=37, page=4, strided=True),
    large(lengths=[130, 63], tokens=2, width=1100, page=64),
    model(lengths=[0], tokens=512, width=576, page=64),
    bench(lengths=[0] * 32, tokens=2048, width=576, page=64),
    cost=lambda cache, rows, *others: Cost(stored=[(cache, rows.nbytes)]),
    writes=[0],
)
def cache_append(make: Maker, lengths: list[int], tokens: int, width: int, page: int | None = None) -> Arguments:
    room = max(lengths) + tokens + 2
    cache, table = paged(make, lengths, page, width, tokens) if page else (filled(make, lengths, room, width), None)
    positions = make.integers([range(length, length + tokens) for length in lengths], torch.int64)
    return cache, make.input(len(lengths), tokens, width), positions, table


STEPS = (
    Case("tiny", lengths=[16], capacity=17, heads=(1, 1), D=16),
    Case("several tiles", lengths=[48, 32], capacity=49, heads=(2, 2), D=16),
    ragged(lengths=[37, 1], capacity=40, heads=(2, 2), D=24),
    Case("grouped heads", lengths=[19], capacity=20, heads=(6, 2), D=16),
    Case("an empty cache", all_masked=True, lengths=[0, 3], capacity=8, heads=(2, 1), D=16),
    Case("strided", lengths=[19, 7], capacity=20, heads=(2, 2), D=24, strided=True),
    Case("large values", extreme=True, lengths=[37], capacity=40, heads=(2, 1), D=16, magnitude=8, slack=20),
    Case("long", lengths=[270], capacity=300, heads=(2, 1), D=96),
    large(lengths=[600, 70], capacity=640, heads=(2, 1), D=128),
    long("a long cache", lengths=[9000], capacity=9024, heads=(1, 1), D=16),
    model("grouped", lengths=[576], capacity=1024, heads=(16, 4), D=128),
    bench("batch", lengths=[1499] * 32, capacity=1500, heads=(20, 20), D=64),
)


def decode_cost(q: Tensor, keys: Tensor, values: Tensor, lengths: Tensor, scale: float) -> Cost:
    tokens = int(lengths.sum())
    return Cost(4 * q[0].numel() * tokens, [(cache, tokens * cache[0, 0].nbytes) for cache in (keys, values)])


@cases(
    *STEPS,
    Case("strided heads", lengths=[19, 7], capacity=20, heads=(2, 2), D=24, strided=True, heads_apart=True),
    Case("scores far below zero", once=True, lengths=[37, 37], capacity=40, heads=(1, 1), D=16, lowered=True),
    Case("short and long", once=True, lengths=[150, 0, 20], capacity=160, heads=(1, 1), D=24, lowered=True),
    bench("audio", lengths=[1500], capacity=1500, heads=(20, 20), D=64),
    cost=decode_cost,
    dots=True,
    rounds=True,
    mistakes=[wrong_attention, unguarded_exp],
)
def decode_attention(
    make: Maker,
    lengths: list[int],
    capacity: int,
    heads: tuple[int, int],
    D: int,
    heads_apart: bool = False,
    lowered: bool = False,
) -> Arguments:
    """By default a token's heads lie side by side, because the ops that also append to the cache need that."""
    row = (heads[1], D) if heads_apart else (heads[1] * D,)
    keys, values = (filled(make, lengths, capacity, *row).view(len(lengths), capacity, -1, D) for _ in range(2))
    q = make.input(len(lengths), heads[0], D)
    if lowered:
        lower_scores(q, keys)
    return q, keys, values, make.integers(lengths), 0.9 * D**-0.5


@cases(*STEPS, bench("text", lengths=[64], capacity=448, heads=(20, 20), D=64), writes=[3, 4], dots=True)
def cached_attention(make: Maker, **sizes: Any) -> Arguments:
    q, keys, values, lengths, scale = decode_attention(make, **sizes)
    k, v = (make.input(len(q), 1, *keys.shape[2:]) for _ in range(2))
    return q[:, None], k, v, keys, values, make.integers(lengths[:, None], torch.int64), scale


@cases(*STEPS, writes=[5, 6], dots=True)
def rope_cached_attention(make: Maker, **sizes: Any) -> Arguments:
    q, k, v, *others = cached_attention(make, **sizes)
    return q, k, v, *make.angles(len(q), 1, min(q.shape[-1] // 2, 40)), *others


@cases(
    Case("tiny", tokens=1, heads=(1, 1), D=16),
    Case("grouped heads", tokens=3, heads=(6, 2), D=16),
    ragged(tokens=2, heads=(3, 3), D=96),
    Case("strided", tokens=3, heads=(2, 2), D=24, strided=True),
    model(tokens=512, heads=(16, 8), D=64),
    cost=lambda qk, v, cos, sin, keys, values, rows: Cost(stored=[(keys, 0), (values, 0)]),  # the parts count the rows
    writes=[4, 5],
)
def rope_append(make: Maker, tokens: int, heads: tuple[int, int], D: int) -> Arguments:
    keys, values = (make.input(2 * tokens, heads[1] * D).unflatten(1, (-1, D)) for _ in range(2))
    qk, v = make.input(tokens, sum(heads), D), make.input(tokens, heads[1], D)
    rows = make.integers(make.shuffled(2 * tokens)[:tokens], torch.int64)
    return qk, v, *make.angles(tokens, min(D // 2, 40)), keys, values, rows


def paged_cost(
    q: Tensor, k: Tensor, v: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, *_: Any
) -> Cost:
    """The parts count the rows that are needed, so the caches as a whole count for nothing."""
    return Cost(stored=[(keys, 0), (values, 0)])


@cases(
    *STEPS,
    Case("a large group", once=True, lengths=[9], capacity=10, heads=(20, 1), D=16),
    cost=paged_cost,
    writes=[5, 6],
    dots=True,
    mistakes=[wrong_new_token, wrong_pages, wrong_attention, unguarded_exp],
)
def paged_attention(make: Maker, lengths: list[int], capacity: int, heads: tuple[int, int], D: int) -> Arguments:
    q, k, v, cos, sin, _, _, positions, scale = rope_cached_attention(
        make, lengths=lengths, capacity=capacity, heads=heads, D=D
    )
    cache, table = paged(make, lengths, 64 if capacity > 64 else 5, 2 * heads[1] * D, spare=1, unused=UNUSED_PAGES)
    keys, values = cache.unflatten(2, (2, -1, D)).unbind(2)
    if make.strided:  # so that the two caches have different strides
        values = make.place(values.flatten(2)).unflatten(2, (-1, D))
    return q, k, v, cos, sin, keys, values, table, positions, scale


def packed_cost(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, starts: Tensor, lengths: Tensor, _: float
) -> Cost:
    """The parts count the arithmetic. A sequence with no new token is not read."""
    tokens = int(lengths[starts.diff() > 0].sum())
    return Cost(stored=[(cache, tokens * cache[0, 0].nbytes) for cache in (keys, values)])


def packed_flops(
    q: Tensor, keys: Tensor, values: Tensor, table: Tensor, starts: Tensor, lengths: Tensor, _: float
) -> float:
    new = starts.diff().double()
    scores = float((new * lengths - new * (new - 1) / 2).sum())
    return 2 * scores * q.shape[1] * (keys.shape[-1] + values.shape[-1])


# Each sequence has `cached` tokens from earlier passes, and then `new` tokens. All share their first `shared` pages.
@cases(
    Case("tiny", cached=[0], new=[16], heads=(1, 1), D=16, page=16),
    Case("several sequences", cached=[0, 0], new=[32, 16], heads=(1, 1), D=16, page=16),
    Case("a cached prefix", cached=[32], new=[3], heads=(1, 1), D=16, page=16),
    ragged(cached=[18, 0], new=[19, 2], heads=(1, 1), D=24, page=5),
    Case("grouped heads", cached=[9], new=[5], heads=(6, 2), D=16, page=8),
    Case("no new token", cached=[0, 4, 7, 0], new=[0, 3, 0, 1], heads=(1, 1), D=16, page=8),
    Case("shared pages", once=True, cached=[16, 19], new=[3, 1], heads=(1, 1), D=16, page=8, shared=2),
    Case("narrower values", cached=[3], new=[5], heads=(2, 2), D=24, Dv=16, page=8),
    Case("strided", cached=[14, 2], new=[5, 3], heads=(2, 2), D=24, page=8, strided=True),
    Case("large values", extreme=True, cached=[32], new=[5], heads=(1, 1), D=16, page=8, magnitude=8, slack=20),
    Case("scores far below zero", once=True, cached=[34, 34], new=[3, 3], heads=(1, 1), D=16, page=8, lowered=True),
    large(cached=[70, 0], new=[140, 9], heads=(1, 1), D=192, Dv=128, page=64),
    long("many sequences", cached=[3] * 70, new=[1, 2] * 35, heads=(1, 1), D=16, page=64),
    model("latent", cached=[0, 576], new=[400, 112], heads=(16, 16), D=192, Dv=128, page=64, slack=2),
    model("grouped", cached=[0, 2048, 0], new=[700, 100, 224], heads=(16, 4), D=128, page=64, slack=2),
    bench("prompts", cached=[0] * 4, new=[1024, 100, 600, 324], heads=(16, 8), D=64, page=64, slack=2),
    bench("drafts", cached=[1000] * 128, new=[5] * 128, heads=(16, 8), D=64, page=64, slack=2),
    cost=packed_cost,
    flops_by_shape=packed_flops,
    dots=True,
    mistakes=[wrong_packing, wrong_pages, wrong_attention, unguarded_exp],
)
def packed_attention(
    make: Maker,
    cached: list[int],
    new: list[int],
    heads: tuple[int, int],
    D: int,
    page: int,
    Dv: int | None = None,
    shared: int = 0,
    lowered: bool = False,
) -> Arguments:
    lengths, widths = [old + count for old, count in zip(cached, new, strict=True)], [D, Dv or D]
    cache, table = paged(make, lengths, page, heads[1] * sum(widths), unused=UNUSED_PAGES)
    keys, values = map(make.place, cache.unflatten(2, (heads[1], -1)).split(widths, dim=-1))
    q = make.input(sum(new), heads[0], D)
    table[:, :shared] = table[0, :shared].clone()
    if lowered:
        q[..., 0], keys[..., 0], keys[table[-1, 0], 0, :, 0] = 16, -64, 0
    return q, keys, values, table, make.integers([0, *accumulate(new)]), make.integers(lengths), 0.9 * D**-0.5


def mla_cost(q: Tensor, cache: Tensor, table: Tensor, lengths: Tensor, scale: float, latent: int) -> Cost:
    tokens, (_, queries, heads, width) = int(lengths.sum()), q.shape
    return Cost(2 * queries * heads * (width + latent) * tokens, [(cache, tokens * cache[0, 0].nbytes)])


# `widths` is (latent, rotary).
@cases(
    Case("tiny", lengths=[16], heads=16, widths=(16, 16), page=16),
    Case("several pages", lengths=[48, 32], heads=16, widths=(32, 16), page=16),
    ragged(lengths=[37, 1], heads=3, widths=(24, 6), page=5),
    Case("many heads", lengths=[9], heads=20, widths=(16, 8), page=4),
    Case("several queries", all_masked=True, lengths=[19, 2], heads=2, widths=(16, 8), page=8, queries=3),
    Case("an empty cache", all_masked=True, lengths=[0, 3], heads=2, widths=(16, 8), page=8),
    Case("strided", lengths=[19, 7], heads=3, widths=(24, 6), page=8, strided=True),
    Case("large values", extreme=True, lengths=[37], heads=2, widths=(16, 8), page=8, magnitude=8, slack=20),
    Case("scores far below zero", once=True, lengths=[37, 37], heads=2, widths=(16, 8), page=8, lowered=True),
    Case("long", lengths=[150], heads=2, widths=(48, 8), page=64),
    large(lengths=[150], heads=70, widths=(512, 64), page=64),
    large("a wide rotary part", lengths=[70], heads=2, widths=(48, 512), page=64),
    model(lengths=[576], heads=16, widths=(512, 64), page=64),
    model("wide", lengths=[576], heads=16, widths=(512, 512), page=64),
    bench("batch", lengths=[4096] * 128, heads=16, widths=(512, 64), page=64),
    cost=mla_cost,
    dots=True,
    rounds=True,
    mistakes=[wrong_attention, wrong_log_sum_exp, unguarded_exp],
)
def mla_decode(
    make: Maker,
    lengths: list[int],
    heads: int,
    widths: tuple[int, int],
    page: int,
    queries: int = 1,
    lowered: bool = False,
) -> Arguments:
    q = make.input(len(lengths), queries, heads, sum(widths))
    cache, table = paged(make, lengths, page, sum(widths))
    if lowered:  # change the rotary part, which the values do not include
        q[..., -1], cache[..., -1], cache[table[-1, 0], 0, -1] = 16, -64, 0
    return q, cache, table, make.integers(lengths), 0.9 * sum(widths) ** -0.5, widths[0]
