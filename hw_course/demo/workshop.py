"""What the demo's child keeps between jobs: the weights."""

from collections.abc import Callable
from typing import Any

import torch

from hw_course.harness.in_child import no_time_limit, stage
from hw_kernels.plan import UNFUSED, Plan, Slot
from hw_llm_decode.loading import M, Model, load, open_weights
from hw_llm_decode.weights import Weights
from scratch_reference import Op


class Workshop:
    """The first argument of every job."""

    def __init__(self, device: str | None, dtype: str | None) -> None:
        self.device, self.dtype = device, dtype
        self.loaded: dict[str, Weights] = {}

    def weights(self, name: str) -> Weights:
        if name not in self.loaded:
            stage(f"Loading {name}")
            with no_time_limit():
                self.loaded[name] = open_weights(name, self.device, self.dtype)
        return self.loaded[name]

    def model(self, build: Callable[[Weights, Plan], M], name: str, plan: str) -> M:
        """The model is built again for each job, so that a saved edit to a kernel shows at once."""
        weights = self.weights(name)
        with no_time_limit():
            load(build, weights, "torch")
            _ = weights.checkpoint.tokenizer  # its first use takes seconds, which must not be timed
        model = load(build, weights, plan)
        return model.with_plan(Plan(plan, announced)) if is_interpreted(model) else model

    def free_memory(self) -> None:
        self.loaded.clear()
        torch.cuda.empty_cache()


def announced(slot: Slot, op: Op) -> Op:
    """A plan's watcher that tells the page which kernel is being interpreted."""

    def call(*args: Any, **kwargs: Any) -> Any:
        stage(f"Interpreting {slot.op} in {slot.scope}")
        return op(*args, **kwargs)

    return op if slot.backend in ("torch", UNFUSED) else call


def is_interpreted(model: Model) -> bool:
    return model.plan.has_kernels and model.weights.device.type == "cpu"
