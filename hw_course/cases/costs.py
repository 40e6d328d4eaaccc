"""The least work that a call can do. A fusion is counted in the same way as any other op."""

from collections.abc import Callable
from typing import Any

from torch import Tensor

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, copies, outputs_of
from hw_course.cases.table import Arguments, Cost
from hw_kernels.plan import Slot, Watcher
from hw_kernels.storage import storage_of
from scratch_reference import Op


def costing(note: Callable[[Cost, Arguments], None]) -> Watcher:
    """A plan's watcher that tells `note` what each call will cost."""

    def watcher(slot: Slot, op: Op) -> Op:
        def counted(*args: Any) -> Any:
            note(TABLE[slot.op].cost(*args), args)
            return op(*args)

        return counted

    return watcher


def least_work(op: str, arguments: Arguments) -> tuple[float, float]:
    """Bytes and FLOPs. Each input and output counts once. Of a weight or a cache, only the needed part counts."""
    costs: list[Cost] = []
    own, watcher = copies(arguments), costing(lambda cost, _: costs.append(cost))
    result = bound(op, watcher=watcher)(*own)
    stored = [(storage_of(tensor), nbytes) for cost in costs for tensor, nbytes in cost.stored]
    whole = [x for x in (*own, *outputs_of(TABLE[op], result, own)) if isinstance(x, Tensor)]
    activations = sum(x.nbytes for x in whole if storage_of(x) not in dict(stored))
    return activations + sum(nbytes for _, nbytes in stored), sum(cost.flops for cost in costs)
