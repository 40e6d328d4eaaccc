"""Repeat a timed run on the `torch` plan, fed the same tokens.

The two runs then have logits to compare at every step, even after a near tie between two tokens. The repeat also gives
the floor, because it sees every call, and so it counts only the experts that were really chosen.
"""

from hw_course.bench.row import Row
from hw_course.cases.costs import costing
from hw_course.cases.table import Arguments, Cost
from hw_course.harness.accuracy import Steps
from hw_course.harness.machine import Ceilings
from hw_course.harness.model_workload import ModelWorkload, TimedRun
from hw_kernels.plan import Plan


class Floor:
    """Adds up each call's least time: for the weights and cache that it must read, or for its arithmetic."""

    def __init__(self, ceilings: Ceilings) -> None:
        self.ceilings, self.ms = ceilings, 0.0

    def add(self, cost: Cost, arguments: Arguments) -> None:
        self.ms += self.ceilings.floor_ms(sum(nbytes for _, nbytes in cost.stored), cost.flops, arguments[0])


def audit(workload: ModelWorkload, run: TimedRun, row: Row, ceilings: Ceilings | None = None) -> None:
    floor = Floor(ceilings) if ceilings else None
    model = workload.build(workload.weights, Plan("torch", costing(floor.add) if floor else None))
    torchs, floors = Steps(), []
    for session in workload.follow(model, run.first_batch.tokens):
        torchs.add(session)
        floors.append(floor.ms if floor else 0.0)

    row.compare_steps(run.first_batch, torchs, run.first_batch.running, workload.weights)
    if floor:
        first_token_floor, step_floor = floors[0], (floors[-1] - floors[0]) / max(len(floors) - 1, 1)
        whole_floor = run.batches * first_token_floor + run.steps * step_floor
        row.first_token_floor_ms = first_token_floor
        row.floor_ms, taken = (step_floor, row.step_ms) if workload.task == "llm" else (whole_floor, row.total_ms)
        row.floor_share = row.floor_ms / taken if taken else None
