"""Which experts each token goes to."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import Any

import torch
from torch import Tensor

from hw_course.cases import TABLE
from hw_kernels.plan import Plan, Slot
from hw_llm_decode.generate import LanguageModel
from scratch_reference import OPS, Op


class RouteLog:
    """A plan's watcher that notes the routed experts.

    A fused `moe` does not return its choice of experts, so the reference works them out again from the layer's input.
    """

    def __init__(self, aside: Callable[[], AbstractContextManager[None]] = nullcontext) -> None:
        self.aside = aside  # a context for that extra work
        self.calls: dict[str, list[Tensor]] = defaultdict(list)
        self.latest: Tensor | None = None

    def __call__(self, slot: Slot, op: Op) -> Op:
        def route(*args: Any, **kwargs: Any) -> Any:
            weights, self.latest = op(*args, **kwargs)
            return weights, self.latest

        def moe(*args: Any, **kwargs: Any) -> Any:
            x, gain, eps, router, bias, routing, *_ = TABLE[slot.op].positional(*args, **kwargs)
            self.latest = None
            result = op(*args, **kwargs)
            if (experts := self.latest) is None:
                with self.aside():
                    logits = OPS["linear"](OPS["rms_norm"](x, gain, eps), router, out_dtype=torch.float32)
                    experts = OPS["route"](logits, bias, routing)[1]
            self.calls[slot.scope].append(experts[:, : routing.top_k])
            return result

        return {"route": route, "moe": moe, "fp8_moe": moe}.get(slot.op, op)

    @property
    def experts(self) -> dict[str, Tensor]:
        """For each layer of experts, [tokens, top_k]."""
        return {scope: torch.cat(calls).cpu() for scope, calls in self.calls.items()}

    def agreement(self, other: "RouteLog") -> float | None:
        """The share of tokens, over all layers, that went to the same set of experts."""
        if not self.calls:
            return None
        ours, theirs = (torch.cat([*each.experts.values()]).sort().values for each in (self, other))
        return (ours == theirs).all(dim=1).float().mean().item()


def experts_chosen(model: LanguageModel, ids: Sequence[int]) -> dict[str, Tensor]:
    """Read a text once. For each layer of experts, the routed ones of each token, [tokens, top_k], best first."""
    routes = RouteLog()
    model.with_plan(Plan(model.plan.text, routes)).score(ids)
    return routes.experts
