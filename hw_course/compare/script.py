"""The work that every plan in a comparison does: the workload's first batch, fed the tokens that `torch` chose.

A wrong kernel then cannot change how much work there is, and logits can be compared at every step.
"""

from collections.abc import Callable, Iterator

from hw_course.compare.probe import LeastWork
from hw_course.compare.timeline import Ranges
from hw_course.harness.accuracy import Accuracy
from hw_course.harness.machine import Ceilings
from hw_course.harness.model_workload import ModelWorkload, TimedRun
from hw_kernels.errors import UserError
from hw_kernels.plan import Plan, Watcher
from hw_llm_decode.loading import Model
from hw_llm_decode.session import Session


class Script:
    def __init__(self, workload: ModelWorkload, graphs: bool, ceilings: Ceilings | None) -> None:
        self.workload, self.graphs, self.ceilings = workload, graphs, ceilings
        self.least_work: LeastWork = {}
        model = self.model("torch")
        self.torch_run, self.torch_scores = TimedRun(workload, model), Accuracy()
        if not self.torch_run.first_batch.tokens:
            raise UserError("the clips are silent, so the model has nothing to do")
        if workload.trained:
            workload.score(model, self.torch_run.output, self.torch_scores)

    def model(self, plan: str, watcher: Watcher | None = None) -> Model:
        return self.workload.build(self.workload.weights, Plan(plan, watcher, self.graphs))

    def steps(self, model: Model) -> Iterator[Session]:
        return self.workload.follow(model, self.torch_run.first_batch.tokens)

    def run(self, model: Model) -> None:
        for _ in self.steps(model):
            pass

    def in_ranges(self, plan: str) -> Callable[[], None]:
        """The work, launched from Python, with a named range around each layer and op."""
        model = self.model(plan, ranges := Ranges())

        def work() -> None:
            with ranges:
                self.run(model)

        return work
