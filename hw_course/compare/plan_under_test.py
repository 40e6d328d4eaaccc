"""One plan, measured on a comparison's script."""

from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import cached_property, partial

import torch

from hw_course.compare.probe import Probe
from hw_course.compare.result import Cell, Trial
from hw_course.compare.script import Script
from hw_course.compare.swaps import Place
from hw_course.compare.timeline import timeline_of
from hw_course.harness.accuracy import Accuracy, Steps
from hw_course.harness.in_child import tick
from hw_course.harness.timing import Timing
from hw_llm_decode.loading import Model


class PlanUnderTest:
    """The probe runs at once, so a kernel's error is raised here. Everything else is measured when it is needed."""

    def __init__(self, script: Script, plan: str, swapped: Collection[Place] = ()) -> None:
        self.script, self.plan, self.probe = script, plan, Probe(swapped, script.least_work)
        self.steps, self.runs_ms = Steps(), list[float]()
        model, traffic = script.model(plan, self.probe), self.probe.traffic
        with nullcontext() if script.workload.on_gpu else traffic.counting():
            for session in script.steps(model):
                with traffic.aside():
                    self.steps.add(session)
                tick()

    @cached_property
    def model(self) -> Model:
        return self.script.model(self.plan)

    @cached_property
    def run(self) -> Callable[[], None]:
        """The work that is timed. Two runs go first, to compile the kernels and to record the graphs."""
        work = partial(self.script.run, self.model)
        work()
        work()
        return work

    @cached_property
    def cells(self) -> dict[Place, Cell]:
        cells = {(cell.scope, cell.op): cell for cell in self.probe.cells()}
        if ceilings := self.script.ceilings:
            for place, (launches, ms) in timeline_of(self.script.in_ranges(self.plan)).places.items():
                cell = cells[place]
                cell.launches, cell.kernel_ms, cell.bytes_moved = launches, ms, None
                cell.floor_ms = ceilings.floor_ms(cell.least_bytes, cell.flops)
        return cells

    @cached_property
    def scores(self) -> Accuracy:
        """What the benchmark would say about this plan's accuracy."""
        workload, torch_run, scores = self.script.workload, self.script.torch_run, Accuracy()
        torchs = torch_run.first_batch
        scores.compare_steps(self.steps, torchs, torchs.running, workload.weights)
        if workload.trained:
            agree = (torch.stack(self.steps.tokens) == torch.stack(torchs.tokens))[torch.tensor(torchs.running)]
            same_output = torch_run.batches == 1 and agree.all()
            workload.score(self.model, torch_run.output if same_output else workload.run(self.model), scores)
            workload.judge(scores, self.script.torch_scores)
        return scores

    def row(self, name: str) -> Trial:
        """The figures that need no other plan to compare with."""
        scores = self.scores
        row = Trial(name, self.plan, scores.status, [*scores.failures])
        row.logit_error, row.wer, row.perplexity = scores.logit_error, scores.wer, scores.perplexity
        row.wer_clip, row.wer_said, row.wer_heard = scores.wer_clip, scores.wer_said, scores.wer_heard
        if self.script.workload.on_gpu:
            timing = Timing(self.runs_ms)
            row.total_ms, row.spread_ms = timing.ms, timing.spread_ms
            row.launches, row.kernel_ms = timeline_of(self.run).total
            row.overhead_ms = max(row.total_ms - row.kernel_ms, 0.0)
        else:
            row.launches, row.bytes_moved = self.probe.traffic.launches, self.probe.traffic.nbytes
        return row
