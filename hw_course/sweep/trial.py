"""Try one config: compile it, see that it fits and is right, and time it or predict its time."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import torch
from triton.compiler import CompiledKernel
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from hw_course.cases import Case
from hw_course.harness.machine import Ceilings
from hw_course.harness.op_workload import SCOPE, OpWorkload
from hw_course.profile.prediction import Unpredictable
from hw_course.profile.profiler import Profiler
from hw_course.sweep.result import DOES_NOT_FIT, ERROR, WRONG, Config, Outcome
from hw_kernels.cards import Card, assume
from hw_kernels.cpu.bounds import BoundsCheck, KernelBug
from hw_kernels.cpu.compiler import compiler_for, registers_and_spills
from hw_kernels.cpu.dispatch import Launch, compile_and_run, launching_with
from hw_kernels.errors import KernelError, first_line
from hw_kernels.launch import overriding_tiles
from hw_kernels.plan import Plan

DIFFERS = "its output differs from the reference's"


def interpreted_case(workload: OpWorkload) -> Case:
    """A case that the interpreter can finish. If possible, it keeps the width that a block has to cover."""
    case = workload.case
    if not case.model_sized:
        return case
    if shape := case.sizes.get("shape"):
        few_rows: dict[str, Any] = {"shape": (*(min(size, 2) for size in shape[:-1]), shape[-1])}
        return Case(f"{case.name}, cut to a few rows", **case.sizes | few_rows)
    return workload.entry.traffic_case


class Trials(ABC):
    """The steps that are the same with a GPU and without one. The child holds one of these objects."""

    def __init__(self, workload: OpWorkload, kernels: str) -> None:
        table = Plan(f"{workload.op}={kernels}").bind(SCOPE, [workload.op])
        self.workload, self.op, self.graphed = workload, table.functions[workload.op], not table.waiting_ops
        self.blocks: dict[str, int] = {}
        self.compiled: list[CompiledKernel] = []

    @abstractmethod
    def measure(self, outcome: Outcome) -> None:
        """Call the op in the outcome's config, and fill in `self.compiled`, the status and any times."""

    def outcome(self, config: Config) -> Outcome:
        """An empty config changes nothing, and its outcome says what the launcher chose."""
        self.blocks, self.compiled = {}, []
        outcome = Outcome(config, present=config == Config())
        try:
            self.measure(outcome)
        except Exception as error:
            outcome.status, outcome.reason = failure(error)

        if self.compiled:
            outcome.launched = list(dict.fromkeys(kernel.name for kernel in self.compiled))
            outcome.shared_bytes = max(kernel.metadata.shared for kernel in self.compiled)
            registers, spills = zip(*map(registers_and_spills, self.compiled), strict=True)
            outcome.registers, outcome.spilled_bytes = max(registers), max(spills)
            if outcome.present:
                first = self.compiled[0].metadata
                outcome.config = Config(self.blocks, first.num_warps, first.num_stages)
        return outcome

    @contextmanager
    def configured(self, config: Config, launch: Launch) -> Iterator[None]:
        """Block sizes are changed in `tiles`, so that the grid follows them; warps and stages, at the launch."""
        options = {"num_warps": config.warps, "num_stages": config.stages}

        def block(name: str, size: int) -> int:
            self.blocks.setdefault(name, size)
            return config.blocks.get(name, size)

        def with_options(kernel: JITFunction, *args: Any, **kwargs: Any) -> Any:
            return launch(kernel, *args, **kwargs | {name: value for name, value in options.items() if value})

        with overriding_tiles(block), launching_with(with_options):
            yield

    def gives_the_reference(self, config: Config, launch: Launch, workload: OpWorkload) -> bool:
        arguments = workload.arguments()
        with self.configured(config, launch), fresh_memory_spoiled():
            result = self.op(*arguments)
        return workload.is_right(result, arguments)


class TimedTrials(Trials):
    def __init__(self, workload: OpWorkload, kernels: str, ceilings: Ceilings) -> None:
        super().__init__(workload, kernels)
        self.sets, self.floor_us = workload.argument_sets(), workload.floor_us(ceilings)

    def measure(self, outcome: Outcome) -> None:
        right = self.gives_the_reference(outcome.config, self._note_and_run, self.workload)
        if right:
            self.sets[0] = self.workload.arguments()  # the last config may have written to a cache among them
            with self.configured(outcome.config, compile_and_run):
                timing, right = self.workload.time(self.op, self.graphed, self.sets)
        if right:
            outcome.time_us, outcome.spread, outcome.floor_share = timing.us, timing.spread, self.floor_us / timing.us
        else:
            outcome.status, outcome.reason = WRONG, DIFFERS

    def _note_and_run(self, kernel: JITFunction, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        """An autotuner launches a kernel in many configs, and last in the one that it keeps."""
        compiled = compile_and_run(kernel, *args, warmup=True, **kwargs)
        self.compiled = [*(each for each in self.compiled if each.name != compiled.name), compiled]
        return compile_and_run(kernel, *args, warmup=warmup, **kwargs)


class PredictedTrials(Trials):
    def __init__(self, workload: OpWorkload, kernels: str, card: Card) -> None:
        super().__init__(workload, kernels)
        self.card, self.blank = card, workload.entry.blank_arguments(workload.case, workload.dtype)
        self.small = replace(workload, case=interpreted_case(workload))
        self.right: dict[tuple[int, ...], bool] = {}  # by block sizes: the interpreter has no warps or stages

    def measure(self, outcome: Outcome) -> None:
        card, config = self.card, outcome.config
        with assume(card), self.configured(config, compiler_for(card, self.compiled)):
            self.op(*self.blank)
        for kernel in self.compiled:
            if kernel.metadata.shared > card.shared_memory:
                raise OutOfResources(kernel.metadata.shared, card.shared_memory, "shared memory")

        if (sizes := tuple(config.blocks.values())) not in self.right:
            with assume(card.portable()):
                self.right[sizes] = self.gives_the_reference(config, BoundsCheck(), self.small)
        if not self.right[sizes]:
            outcome.status, outcome.reason = WRONG, DIFFERS
            return
        profiler = Profiler(card.name)
        try:
            with profiler.watching(), self.configured(config, profiler):
                self.op(*self.blank)
            outcome.predicted_us, outcome.limit = profiler.prediction().time_us, profiler.prediction().limit
        except Unpredictable as error:
            outcome.reason = str(error)


def failure(error: Exception) -> tuple[str, str]:
    cause = error.__cause__ if isinstance(error, KernelError) else error
    if isinstance(cause, OutOfResources):
        limit = f"{cause.limit // 1024} KB of" if cause.name == "shared memory" else cause.limit
        return DOES_NOT_FIT, f"the card allows a program only {limit} {cause.name}"
    return WRONG if isinstance(cause, KernelBug) else ERROR, first_line(error) or repr(error)


@contextmanager
def fresh_memory_spoiled() -> Iterator[None]:
    """An `empty` tensor may still hold the last config's right answer. In deterministic mode, it holds NaN."""
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode("default")
