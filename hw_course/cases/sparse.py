"""Cases for sparse attention."""

from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.attention import wrong_log_sum_exp, wrong_sparse_attention
from hw_course.cases.mistakes.rows import unguarded_exp
from hw_course.cases.table import Arguments, Case, Cost, bench, cases, large, model, ragged


def valid_slots(indices: Tensor, keys: int, lengths: Tensor | None) -> Tensor:
    valid = (indices >= 0) & (indices < keys)
    if lengths is None:
        return valid
    return valid & (torch.arange(indices.shape[1], device=indices.device) < lengths[:, None])


def sparse_cost(
    q: Tensor, kv: Tensor, indices: Tensor, scale: float, latent: int, lengths: Tensor | None = None, *sink: Any
) -> Cost:
    listed, (_, heads, width) = indices[valid_slots(indices, len(kv), lengths)], q.shape
    return Cost(2 * heads * (width + latent) * len(listed), [(kv, len(listed.unique()) * kv[0].nbytes)])


def index_lists(make: Maker, queries: int, keys: int, topk: int, flaw: str | None) -> Tensor:
    """Each query's keys, shuffled. A clamped index lands on the first or last key, so only "ends" lists those."""
    offsets = make.shuffled(max(queries, keys))[:queries, None]
    indices = 1 + (make.shuffled(keys - 2)[:topk] + offsets) % (keys - 2)
    if flaw == "invalid":
        indices[0, 1::3], indices[1, 2::4], indices[1, :2] = -1, keys, 2147480000
    if flaw == "ends":
        indices[0, 0], indices[1, 0] = 0, keys - 1
    if flaw == "late":
        indices[:, :-2] = -7
    if flaw == "repeated":
        indices[:, 1::2] = indices[:, :1]
    if flaw == "empty":
        indices[1] = -1
    return make.integers(indices)


SMALL: dict[str, Any] = {"keys": 40, "heads": 2, "widths": (16, 8)}


# `widths` is (latent, rotary).
@cases(
    Case("tiny", queries=1, keys=20, topk=16, heads=16, widths=(16, 16)),
    Case("several tiles", queries=2, keys=64, topk=48, heads=32, widths=(32, 16)),
    ragged(queries=3, keys=50, topk=19, heads=19, widths=(24, 6)),
    Case("invalid indices", queries=3, topk=21, flaw="invalid", **SMALL),
    Case("the first tiles masked", all_masked=True, queries=1, topk=37, flaw="late", **SMALL),
    Case("the first key and the last", once=True, queries=2, topk=5, flaw="ends", **SMALL),
    Case("repeated indices", queries=2, topk=7, flaw="repeated", **SMALL),
    Case("a query with no key", all_masked=True, queries=3, topk=5, flaw="empty", **SMALL),
    Case("lengths", queries=4, topk=21, lengths=[21, 3, 0, 17], **SMALL),
    Case("sink", queries=3, keys=40, topk=7, heads=3, widths=(16, 8), flaw="empty", sink=True),
    Case("no rotary part", queries=2, keys=20, topk=7, heads=2, widths=(24, 0)),
    Case("strided", queries=2, topk=19, lengths=[19, 7], sink=True, strided=True, **SMALL),
    Case("large values", extreme=True, queries=2, topk=37, magnitude=8, slack=20, **SMALL),
    Case("scores far below zero", once=True, queries=2, topk=37, lowered=True, **SMALL),
    Case("long", queries=1, keys=300, topk=150, heads=2, widths=(48, 8)),
    large(queries=1, keys=200, topk=150, heads=70, widths=(512, 64)),
    large("a wide rotary part", queries=1, keys=80, topk=70, heads=2, widths=(48, 512)),
    model(queries=512, keys=512, topk=128, heads=16, widths=(512, 64), flaw="invalid"),
    model("wide", queries=512, keys=512, topk=128, heads=16, widths=(512, 512), flaw="invalid"),
    bench(queries=4096, keys=8192, topk=2048, heads=128, widths=(512, 64)),
    cost=sparse_cost,
    dots=True,
    rounds=True,
    mistakes=[wrong_log_sum_exp, wrong_sparse_attention, unguarded_exp],
)
def sparse_mla_prefill(
    make: Maker,
    queries: int,
    keys: int,
    topk: int,
    heads: int,
    widths: tuple[int, int],
    flaw: str | None = None,
    lengths: list[int] | None = None,
    sink: bool = False,
    lowered: bool = False,
) -> Arguments:
    """A row of kv that no query should read holds NaN."""
    width, indices = sum(widths), index_lists(make, queries, keys, topk, flaw)
    ends = None if lengths is None else make.integers(lengths)
    unread = torch.ones(keys, 1, dtype=torch.bool, device=make.device)
    unread[indices[valid_slots(indices, keys, ends)]] = False
    q, kv = make.input(queries, heads, width), make.input(keys, width).masked_fill_(unread, torch.nan)
    if lowered:  # lower every score by about 200, so that exp gives 0, except the score of one query's first key
        q[..., -1], kv[:, -1], kv[indices[0, 0], -1] = 16, -64, 0
    sinks = make.place(2 + make.normal(heads), torch.float32) if sink else None
    return q, kv, indices, 0.9 * width**-0.5, widths[0], ends, sinks
