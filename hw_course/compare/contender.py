"""One plan, put through a comparison's workload."""

import statistics
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import cached_property, partial

import torch

from hw_course.bench.audit import check_logits
from hw_course.bench.machine import ceilings
from hw_course.bench.report import Row
from hw_course.bench.timing import some_rows
from hw_course.compare.probe import Probe
from hw_course.compare.race import spread
from hw_course.compare.result import Cell, Trial
from hw_course.compare.swaps import Place
from hw_course.compare.timeline import timeline_of
from hw_course.compare.workload import Workload
from hw_llm_decode.loading import Model


class Contender:
    """It is probed at once, so that a kernel that raises does so here. The rest is measured when it is asked for."""

    def __init__(self, workload: Workload, plan: str, swapped: Collection[Place] = ()) -> None:
        self.workload, self.plan, self.probe = workload, plan, Probe(swapped, workload.least_work)
        self.times: list[float] = []
        self.logits, self.tokens = list[torch.Tensor](), list[torch.Tensor]()
        model, traffic = workload.model(plan, self.probe), self.probe.traffic
        with nullcontext() if workload.on_gpu else traffic.counting():
            for session in workload.steps(model):
                with traffic.aside():
                    self.logits.append(some_rows(session.logits).clone())
                    self.tokens.append(session.tokens.clone())
                workload.tick()

    @cached_property
    def model(self) -> Model:
        return self.workload.model(self.plan)

    @cached_property
    def run(self) -> Callable[[], None]:
        """The work that is timed, once its graphs are recorded."""
        work = partial(self.workload.run, self.model)
        work()
        work()
        return work

    @cached_property
    def cells(self) -> dict[Place, Cell]:
        workload = self.workload
        cells = {(cell.scope, cell.op): cell for cell in self.probe.cells()}
        if workload.on_gpu:
            card = ceilings(workload.device, workload.task.weights.dtype)
            for place, (launches, ms) in timeline_of(workload.in_ranges(self.plan)).places.items():
                cell = cells[place]
                cell.launches, cell.kernel_ms, cell.bytes_moved = launches, ms, None
                cell.floor_ms = card.floor_ms(cell.least_bytes, cell.flops)
        return cells

    @cached_property
    def scores(self) -> Row:
        """What the benchmark would say of its accuracy."""
        task, script = self.workload.task, self.workload.script
        row = task.new_row(self.plan)
        check_logits(row, task, self.logits, self.tokens, script.logits, script.tokens, script.running)
        if task.trained:
            agree = (torch.stack(self.tokens) == torch.stack(script.tokens))[torch.tensor(script.running)]
            same = script.batches == 1 and agree.all()
            output = script.output if same else task.run(self.model, lambda *_: self.workload.tick())
            task.score(self.model, output, row)
            task.judge(row, self.workload.reference)
        return row

    def row(self, name: str) -> Trial:
        """All that can be said of it without another to compare with."""
        scores = self.scores
        row = Trial(name, self.plan, scores.status, [*scores.failures])
        row.logit_error, row.wer, row.perplexity = scores.logit_error, scores.wer, scores.perplexity
        if self.workload.on_gpu:
            row.total_ms, row.spread_ms = statistics.median(self.times), spread(self.times)
            row.launches, row.kernel_ms = timeline_of(self.run).total
            row.overhead_ms = max(row.total_ms - row.kernel_ms, 0.0)
        else:
            row.launches, row.bytes_moved = self.probe.traffic.launches, self.probe.traffic.nbytes
        return row
