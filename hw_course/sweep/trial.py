"""Try one config: compile it, see that it fits and is right, and on a GPU time it."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from triton.compiler import CompiledKernel
from triton.runtime.errors import OutOfResources
from triton.runtime.jit import JITFunction

from hw_course.bench.machine import Ceilings
from hw_course.bench.ops import SCOPE
from hw_course.bench.workload import Workload
from hw_course.cases import TABLE, Case
from hw_course.cases.judge import copies, is_right, outputs_of
from hw_course.sweep.result import DOES_NOT_FIT, ERROR, WRONG, Config, Outcome
from hw_kernels.backends import KernelError
from hw_kernels.cards import Card, assume
from hw_kernels.cpu.bounds import BoundsCheck, KernelBug
from hw_kernels.cpu.compiler import compiler_for, registers_and_spills
from hw_kernels.cpu.dispatch import Launch, compile_and_run, launching_with
from hw_kernels.launch import overriding_tiles
from hw_kernels.plan import Plan

DIFFERS = "its output differs from the reference's"


@dataclass(frozen=True)
class Subject:
    """What is swept, and where. Without a GPU there are no ceilings, and `card` is the one to compile for."""

    op: str
    kernels: str
    case: Case
    dtype: torch.dtype
    device: torch.device
    card: Card
    ceilings: Ceilings | None

    @property
    def interpreted_case(self) -> Case:
        """A case that the interpreter can finish. Where it can, it keeps the width that a block has to cover."""
        if not self.case.model_sized:
            return self.case
        if shape := self.case.sizes.get("shape"):
            few_rows: dict[str, Any] = {"shape": (*(min(size, 2) for size in shape[:-1]), shape[-1])}
            return Case(f"{self.case.name}, cut to a few rows", **self.case.sizes | few_rows)
        return TABLE[self.op].traffic_case


class Trials(ABC):
    """What is the same with a GPU and without one."""

    def __init__(self, subject: Subject) -> None:
        table = Plan(f"{subject.op}={subject.kernels}").bind(SCOPE, [subject.op])
        self.subject, self.entry = subject, TABLE[subject.op]
        self.op, self.graphed = table.functions[subject.op], not table.waiting_ops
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

    def gives_the_reference(self, config: Config, launch: Launch, case: Case) -> bool:
        arguments = self.entry.arguments(case, self.subject.dtype, self.subject.device)
        before = copies(arguments)
        with self.configured(config, launch), fresh_memory_spoiled():
            outputs = outputs_of(self.entry, self.op(*arguments), arguments)
        return is_right(self.entry, outputs, before, self.entry.tolerance(case, self.subject.dtype))


class TimedTrials(Trials):
    def __init__(self, subject: Subject, ceilings: Ceilings) -> None:
        super().__init__(subject)
        torch.cuda.set_device(subject.device)
        self.work = Workload(subject.op, subject.case, subject.device, subject.dtype)
        self.floor_us = self.work.floor_us(ceilings)

    def measure(self, outcome: Outcome) -> None:
        right = self.gives_the_reference(outcome.config, self._note_and_run, self.subject.case)
        if right:
            with self.configured(outcome.config, compile_and_run):
                us, spread, right = self.work.time(self.op, self.graphed)
        if right:
            outcome.time_us, outcome.spread, outcome.floor_share = us, spread, self.floor_us / us
        else:
            outcome.status, outcome.reason = WRONG, DIFFERS

    def _note_and_run(self, kernel: JITFunction, *args: Any, warmup: bool, **kwargs: Any) -> Any:
        """An autotuner launches a kernel in many configs, and last in the one that it keeps."""
        compiled = compile_and_run(kernel, *args, warmup=True, **kwargs)
        self.compiled = [*(each for each in self.compiled if each.name != compiled.name), compiled]
        return compile_and_run(kernel, *args, warmup=warmup, **kwargs)


class CompiledTrials(Trials):
    def __init__(self, subject: Subject) -> None:
        super().__init__(subject)
        self.blank = self.entry.blank_arguments(subject.case, subject.dtype)
        self.right: dict[tuple[int, ...], bool] = {}  # by block sizes: the interpreter has no warps or stages

    def measure(self, outcome: Outcome) -> None:
        card, case, config = self.subject.card, self.subject.interpreted_case, outcome.config
        with assume(card), self.configured(config, compiler_for(card, self.compiled)):
            self.op(*self.blank)
        for kernel in self.compiled:
            if kernel.metadata.shared > card.shared_memory:
                raise OutOfResources(kernel.metadata.shared, card.shared_memory, "shared memory")

        if (sizes := tuple(config.blocks.values())) not in self.right:
            with assume(card.portable()):
                self.right[sizes] = self.gives_the_reference(config, BoundsCheck(), case)
        if not self.right[sizes]:
            outcome.status, outcome.reason = WRONG, DIFFERS


def failure(error: Exception) -> tuple[str, str]:
    cause = error.__cause__ if isinstance(error, KernelError) else error
    if isinstance(cause, OutOfResources):
        limit = f"{cause.limit // 1024} KB of" if cause.name == "shared memory" else cause.limit
        return DOES_NOT_FIT, f"the card allows a program only {limit} {cause.name}"
    return WRONG if isinstance(cause, KernelBug) else ERROR, str(error).strip().partition("\n")[0] or repr(error)


def trials_of(subject: Subject) -> Trials:
    return TimedTrials(subject, subject.ceilings) if subject.ceilings else CompiledTrials(subject)


@contextmanager
def fresh_memory_spoiled() -> Iterator[None]:
    """An `empty` tensor may still hold the last config's right answer. In deterministic mode, it holds NaN."""
    torch.set_deterministic_debug_mode("warn")
    try:
        yield
    finally:
        torch.set_deterministic_debug_mode("default")
