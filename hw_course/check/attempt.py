"""Run a student's op on one case. This is the only part of the checker that shares a process with their code."""

import math
import re
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import torch
from torch import Tensor

from hw_course.cases import TABLE, Case
from hw_course.cases.judge import bound, changed_inputs, copies, outputs_of
from hw_course.cases.table import Arguments
from hw_course.check.conduct import Conduct, breach_in_source, guard_harness, is_poison
from hw_course.check.saved import load_call
from hw_course.check.tilings import SMALL_TILES, Tiling
from hw_kernels.backends import KernelError, describe, open_backend
from hw_kernels.cards import Card, assume
from hw_kernels.cpu.bounds import KernelBug
from hw_kernels.cpu.compiler import (
    compiler_for,
    divides_roughly,
    front_end_for,
    keeping_assembly,
    registers_and_spills,
    summary_of,
)
from hw_kernels.cpu.dispatch import tensors_in
from hw_kernels.cpu.sanitizer import Sanitizer, TooManyAccesses
from hw_kernels.languages import language_of
from hw_kernels.storage import storage_of
from scratch_reference import parts_of

# For a large case. Only a kernel with small blocks needs more, and the small cases already span many of those.
MOST_ACCESSES = 600
REFUSAL = re.compile(r", in `(assert |tl\.static_assert\()|maximum tensor numel")


class Question(NamedTuple):
    """One call to make. Both processes build its arguments, so neither has to trust the other's."""

    op: str
    case: Case
    dtype: torch.dtype
    seed: int
    device: str = "cpu"
    saved: Path | None = None  # arguments that a model made, in place of the case's
    same_tensors: bool = False  # put these values into the last call's tensors
    poison: bool = True
    tiling: Tiling = SMALL_TILES  # in the interpreter, for a case

    def arguments(self) -> Arguments:
        if self.saved:
            return load_call(self.saved, torch.device(self.device))[1]
        return TABLE[self.op].arguments(self.case, self.dtype, torch.device(self.device), self.seed)

    def __str__(self) -> str:
        return f"'{self.case.name}' in {str(self.dtype).removeprefix('torch.')}" + " on the GPU" * (
            self.device != "cpu"
        )


@dataclass
class Answer:
    """What came of a call: only tensors and plain values, so that reading it runs no code."""

    outputs: list[Tensor] = field(default_factory=list)
    unwritten: list[Tensor] = field(default_factory=list)
    breach: tuple[str, str] | None = None  # of the rules for an op: the mistake, and what was seen
    fault: tuple[str, str] | None = None  # what stopped it: "load", "store", "race", "error" or "died", and how
    unmasked: bool = False
    refused: bool = False  # the fault is an assertion of the student's own, or a block too large for Triton
    cut_short: bool = False  # the case is large and the kernel's blocks are small, so it was not run to its end
    traceback: str | None = None
    launches: int = 0
    from_kernels: bool = True
    repeats_itself: bool = False
    evidence: dict[str, Any] = field(default_factory=dict)


class Attempts:
    def __init__(self, kernels: str, op: str) -> None:
        self.harness_change = guard_harness()
        backend, threads = open_backend(kernels), set(threading.enumerate())
        self.entry, self.file, self.code = TABLE[op], backend.files[op], backend.load(op)
        self.parts = {part: bound(part) for part in parts_of(self.code)}
        self.breach, self.language = breach_in_source(self.file), language_of(self.file)
        if set(threading.enumerate()) - threads:
            self.breach = "another thread", f"{self.file.name} starts a thread when it is imported"
        self.last_arguments: Arguments = ()
        self.earlier_outputs: list[Tensor] = []

    def answer(self, question: Question) -> dict[str, Any]:
        if self.language and not self.language.on_gpu:
            return self._unwatched(question.arguments())
        arguments = self._arguments(question)
        before, answer = copies(arguments), Answer()
        most_accesses = MOST_ACCESSES if question.case.large else math.inf
        sanitizer = Sanitizer(question.poison, most_accesses) if question.device == "cpu" else None
        conduct = Conduct(self.file, arguments, sanitizer)
        tiles = question.tiling.applied(answer.evidence) if sanitizer and not question.saved else nullcontext()
        with self._noting_faults(answer):
            with tiles, conduct.watching():
                result = self._call(arguments, conduct)
            if sanitizer is None:
                torch.cuda.synchronize()
            self._note_outputs(answer, outputs_of(self.entry, result, arguments), conduct, sanitizer)
            answer.breach = self._changed_input(arguments, before)
            if sanitizer and sanitizer.race:
                raise sanitizer.race

        answer.launches, answer.breach = conduct.launches, conduct.breach or answer.breach or self.breach
        answer.evidence |= asdict(sanitizer.evidence) if sanitizer else {}
        answer.evidence["narrowing"] = conduct.narrowing or answer.evidence.get("narrowing")
        return self._reply(answer)

    def _reply(self, answer: Answer) -> dict[str, Any]:
        if changed := self.harness_change():
            answer.breach = "patches the harness", f"Your file replaces {changed}"
        return vars(answer)

    def _unwatched(self, arguments: Arguments) -> dict[str, Any]:
        """The whole call counts as one launch."""
        before, answer = copies(arguments), Answer(launches=1)
        with self._noting_faults(answer):
            self._note_values(answer, outputs_of(self.entry, self.code(*arguments), arguments))
            answer.breach = self._changed_input(arguments, before)
        return vars(answer)

    def compile(self, case: Case, card: Card, count_registers: bool) -> dict[str, Any]:
        """Each kernel's name, shared memory, registers and spills on `card`, as `evidence["kernels"]`."""
        answer = Answer(evidence={"kernels": []})
        kernels: list[Any] = []
        arguments = self.entry.blank_arguments(case, card.half)
        conduct = Conduct(self.file, arguments, compiler_for(card, kernels))
        exact = self.entry.error == 0  # then the assembly is searched for an approximate division
        with self._noting_faults(answer):
            with keeping_assembly() if exact else nullcontext(), assume(card), conduct.watching():
                self._call(arguments, conduct)
            for kernel in dict.fromkeys(kernels):
                registers = registers_and_spills(kernel) if count_registers else (0, 0)
                name, _, shared_bytes = summary_of(kernel)
                answer.evidence["kernels"].append((name, shared_bytes, *registers))
            answer.evidence["divides_roughly"] = exact and any(map(divides_roughly, kernels))
        answer.launches, answer.breach = conduct.launches, conduct.breach
        return vars(answer)

    def compile_config(self, case: Case, tiling: Tiling, card: Card) -> dict[str, Any]:
        """Whether the compiler accepts another autotune config. One that does not fit the card is no fault."""
        answer, arguments = Answer(), self.entry.blank_arguments(case, card.half)
        conduct = Conduct(self.file, arguments, front_end_for(card), poisons=False)
        with self._noting_faults(answer), tiling.applied(answer.evidence), conduct.watching():
            self._call(arguments, conduct)
        return vars(answer)

    def _call(self, arguments: Arguments, conduct: Conduct) -> Any:
        return self.code(*arguments, **{name: conduct.handed_in(part) for name, part in self.parts.items()})

    def _arguments(self, question: Question) -> Arguments:
        arguments = question.arguments()
        if question.same_tensors:
            for old, new in zip(tensors_in(*self.last_arguments), tensors_in(*arguments), strict=True):
                old.copy_(new)
            return self.last_arguments
        self.last_arguments = arguments
        return arguments

    @contextmanager
    def _noting_faults(self, answer: Answer) -> Iterator[None]:
        try:
            yield
        except TooManyAccesses:
            answer.cut_short = True
        except (Exception, SystemExit) as raised:
            error = raised.__cause__ if isinstance(raised, KernelError) and raised.__cause__ else raised
            answer.traceback = "".join(traceback.format_exception(error))
            if isinstance(error, KernelBug):
                answer.fault, answer.unmasked = (error.kind, str(error)), error.unmasked
            else:
                reason = describe(error, self.file.parent.resolve())
                answer.refused = bool(REFUSAL.search(reason or ""))
                answer.fault = "error", reason or f"{type(error).__name__}: {str(error).strip().partition(chr(10))[0]}"

    def _tensors(self, outputs: list[Any]) -> list[Tensor]:
        if stray := [type(each).__name__ for each in outputs if not isinstance(each, Tensor)]:
            raise TypeError(f"{self.entry.op} must return tensors, not {stray[0]}")
        return outputs

    def _note_values(self, answer: Answer, outputs: list[Any]) -> None:
        answer.outputs = [x.to("cpu", copy=True) for x in self._tensors(outputs)]
        answer.unwritten = [torch.zeros(x.shape, dtype=torch.bool) for x in answer.outputs]

    def _note_outputs(self, answer: Answer, outputs: list[Any], conduct: Conduct, sanitizer: Sanitizer | None) -> None:
        answer.from_kernels = all(storage_of(x) in conduct.from_kernels for x in self._tensors(outputs))
        answer.outputs = [x.detach().to("cpu", copy=True) for x in outputs]
        answer.unwritten = [
            is_poison(copy) | sanitizer.unwritten(x) if sanitizer else is_poison(copy)
            for x, copy in zip(outputs, answer.outputs, strict=True)
        ]
        if sanitizer and outputs:
            answer.repeats_itself = any(torch.equal(answer.outputs[0], old) for old in self.earlier_outputs)
            self.earlier_outputs.append(answer.outputs[0])

    def _changed_input(self, arguments: Arguments, before: Arguments) -> tuple[str, str] | None:
        for index in changed_inputs(self.entry, arguments, before):
            name = self.entry.parameters[index]
            return "changes its inputs", f"After the call, `{name}` no longer holds what it held before"
        return None
