"""What the demo's child keeps between jobs: the weights."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from hw_course.bench.request import SMALL_MODEL
from hw_course.check.in_plans import FailedKernel, failed_kernels
from hw_course.check.verdict import has_passed
from hw_course.harness.in_child import no_time_limit, stage
from hw_kernels.errors import KernelError, first_line, warn, warnings_to
from hw_kernels.plan import UNFUSED, Plan, Slot
from hw_llm_decode.loading import M, Model, load, open_weights
from hw_llm_decode.weights import Weights
from scratch_reference import Op

INTERPRETING = "Interpreting"


class Workshop:
    """The first argument of every job."""

    def __init__(self, device: str | None, dtype: str | None) -> None:
        self.device, self.dtype = device, dtype
        self.loaded: dict[str, Weights] = {}
        self.warnings: dict[str, list[str]] = {}  # from opening each model; they apply to all its results

    def weights(self, name: str) -> Weights:
        if name not in self.loaded:
            stage(f"Loading {name}")
            self.warnings[name] = []
            with no_time_limit(), warnings_to(self.warnings[name].append):
                self.loaded[name] = open_model(name, self.device, self.dtype)
        for warning in self.warnings[name]:
            warn(warning)
        return self.loaded[name]

    @contextmanager
    def model(self, build: Callable[[Weights, Plan], M], name: str, plan: str) -> Iterator[M]:
        """The model is built again for each job, so that a saved edit to a kernel shows at once."""
        weights = self.weights(name)
        with no_time_limit():
            load(build, weights, "torch")
            _ = weights.checkpoint.tokenizer  # its first use takes seconds, which must not be timed
        model = load(build, weights, plan)
        try:
            yield model.with_plan(Plan(plan, announced)) if is_interpreted(model) else model
        except KernelError:
            raise  # it names its file already
        except Exception as error:  # a wrong result, such as a NaN or a wrong shape, is noticed far from its cause
            if failed := failed_in(model):
                raise KernelError(f"{'; '.join(map(str, failed))}. The run ended with: {first_line(error)}") from error
            raise
        finally:
            # A GPU checks no bounds, so a kernel that the checker has not passed may have written over any weight.
            if weights.device.type == "cuda" and not all(has_passed(file, on_gpu=True) for file in files_run_by(model)):
                self.loaded.clear()

    def free_memory(self) -> None:
        self.loaded.clear()
        torch.cuda.empty_cache()


def open_model(name: str, device: str | None, dtype: str | None = None) -> Weights:
    return open_weights(name, device, dtype, random=name == SMALL_MODEL)  # it has no trained weights


def failed_in(model: Model) -> list[FailedKernel]:
    return failed_kernels(model.plan, model.scopes, str(model.weights.device), stage)


def files_run_by(model: Model) -> list[Path]:
    folders = {rule.backend.name: rule.backend.files for rule in model.plan.rules if rule.backend.is_folder}
    slots = (slot for scope in model.scopes for slot in scope.slots.values())
    return list({folders[slot.backend][slot.op] for slot in slots if slot.backend in folders})


def announced(slot: Slot, op: Op) -> Op:
    """A plan's watcher that tells the page which kernel is being interpreted."""

    def call(*args: Any, **kwargs: Any) -> Any:
        stage(f"{INTERPRETING} {slot.op} in {slot.scope}")
        result = op(*args, **kwargs)
        stage("Running the model")
        return result

    return op if slot.backend in ("torch", UNFUSED) else call


def is_interpreted(model: Model) -> bool:
    return model.plan.has_kernels and model.weights.device.type == "cpu"
