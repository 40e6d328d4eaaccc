"""The work that every plan in a comparison does: the task's first batch, fed the tokens that `torch` chose.

So a wrong kernel cannot change how much work there is, and logits can be compared at every step.
"""

from collections.abc import Callable, Iterator
from functools import partial

from hw_course.bench.tasks import Task
from hw_course.bench.timing import Recording
from hw_course.compare.probe import LeastWork
from hw_course.compare.timeline import Ranges
from hw_kernels.plan import Plan, Watcher
from hw_llm_decode.loading import Model
from hw_llm_decode.session import Session


class Workload:
    def __init__(self, task: Task, graphs: bool, tick: Callable[[], None]) -> None:
        self.task, self.graphs, self.tick, self.device = task, graphs, tick, task.weights.device
        self.on_gpu = self.device.type == "cuda"
        self.least_work: LeastWork = {}
        model = self.model("torch")
        self.script = Recording(partial(task.run, model), self.device, tick)
        self.reference = task.new_row("torch")
        task.score(model, self.script.output, self.reference)

    def model(self, plan: str, watcher: Watcher | None = None) -> Model:
        return self.task.build(self.task.weights, Plan(plan, watcher, self.graphs))

    def steps(self, model: Model) -> Iterator[Session]:
        return self.task.follow(model, self.script.tokens)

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
