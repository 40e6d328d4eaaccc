"""Go over a timed run again on the `torch` plan, fed the same tokens.

That gives logits to compare at every step, even after a near-tie would have sent two free runs different ways. It
also gives the floor, since every call passes by on the way: the experts that count are those really chosen.
"""

import torch

from hw_course.bench.machine import Ceilings, ceilings
from hw_course.bench.report import Row, logit_error_limit
from hw_course.bench.tasks import Task
from hw_course.bench.timing import Recording, some_rows
from hw_course.cases.costs import costing
from hw_course.cases.table import Arguments, Cost
from hw_kernels.plan import Plan

Steps = list[torch.Tensor]


class Floor:
    """Adds up each call's least time: for the weights and cache that it must read, or for its arithmetic."""

    def __init__(self, ceilings: Ceilings) -> None:
        self.ceilings, self.ms = ceilings, 0.0

    def add(self, cost: Cost, arguments: Arguments) -> None:
        self.ms += self.ceilings.floor_ms(sum(nbytes for _, nbytes in cost.stored), cost.flops, arguments[0])


def audit(task: Task, run: Recording, row: Row) -> None:
    device, dtype = task.weights.device, task.weights.dtype
    floor = Floor(ceilings(device, dtype)) if device.type == "cuda" else None
    model = task.build(task.weights, Plan("torch", costing(floor.add) if floor else None))
    logits, tokens, floors = [], [], []
    for session in task.follow(model, run.tokens):
        logits.append(some_rows(session.logits).clone())
        tokens.append(session.tokens.clone())
        floors.append(floor.ms if floor else 0.0)

    check_logits(row, task, run.logits, run.tokens, logits, tokens, run.running)
    if floor:
        first_token_floor, step_floor = floors[0], (floors[-1] - floors[0]) / max(len(floors) - 1, 1)
        whole_floor = run.batches * first_token_floor + run.steps * step_floor
        row.first_token_floor_ms = first_token_floor
        row.floor_ms, taken = (step_floor, row.step_ms) if task.name == "llm" else (whole_floor, row.total_ms)
        row.floor_share = row.floor_ms / taken if taken else None


def check_logits(
    row: Row,
    task: Task,
    our_logits: Steps,
    our_tokens: Steps,
    torch_logits: Steps,
    torch_tokens: Steps,
    running: list[list[bool]],
) -> None:
    """For each step: the logits of `some_rows` of the batch, the tokens of all, and which sequences were running."""
    counted = torch.cat([some_rows(torch.tensor(step)) for step in running])
    logits, wanted = torch.cat(our_logits)[counted], torch.cat(torch_logits)[counted]
    tokens, wanted_tokens = (torch.cat([*map(some_rows, each)])[counted] for each in (our_tokens, torch_tokens))
    limit = logit_error_limit(task.weights)
    row.top1_agreement = (tokens == wanted_tokens).float().mean().item()
    row.logit_error = logit_errors(logits, wanted).median().item()
    if not logits.isfinite().all():
        row.fail("the logits hold NaN or infinity")
    elif not row.logit_error <= limit:
        row.fail(f"the logit error is {row.logit_error:.2g}, over the limit of {limit:g}")
    # Two logits can change places only if the errors in them span the gap between them.
    gap = (wanted.gather(1, wanted_tokens) - wanted.gather(1, tokens.clamp(0, wanted.shape[1] - 1))).abs()
    if (gap > 2 * (logits - wanted).abs().amax(dim=1, keepdim=True)).any():
        row.fail("a token was chosen that does not have the best logit")


def logit_errors(logits: torch.Tensor, wanted: torch.Tensor) -> torch.Tensor:
    """Each token's relative error. Adding a constant to its logits changes nothing, so they are centred first."""
    logits, wanted = (x.float() - x.float().mean(dim=-1, keepdim=True) for x in (logits, wanted))
    return (logits - wanted).norm(dim=-1) / wanted.norm(dim=-1)
