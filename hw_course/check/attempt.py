"""Run a student's op on one case. This is the only part of the checker that shares a process with the op."""

import math
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hw_course.cases import Case
from hw_course.cases.judge import bound, changed_inputs, copies, outputs_of
from hw_course.cases.table import Arguments
from hw_course.check.errors import known_error
from hw_course.check.exercise import Exercise
from hw_course.check.launcher_rules import LauncherWatch, guard_harness, is_poison, violation_in_source
from hw_course.check.reply import Fault, Reply, Violation
from hw_course.check.saved import load_call
from hw_course.check.tilings import SMALL_TILES, Tiling
from hw_course.harness.op_workload import OpWorkload
from hw_kernels.backends import is_built_in, open_backend
from hw_kernels.cards import Card, assume
from hw_kernels.cpu import compiler
from hw_kernels.cpu.bounds import KernelBug
from hw_kernels.cpu.dispatch import tensors_in
from hw_kernels.cpu.sanitizer import Sanitizer, TooManyAccesses
from hw_kernels.errors import KernelError, first_line
from hw_kernels.files import locate
from hw_kernels.languages import language_of
from hw_kernels.storage import storage_of
from scratch_reference import Op, parts_of

ASSERTIONS = ("assert ", "tl.static_assert(")


@dataclass(frozen=True)
class Question(OpWorkload):
    """One call to make. The checker and the child each build the arguments, so neither has to trust the other."""

    saved: Path | None = None  # arguments that a model made, in place of the case's
    same_tensors: bool = False  # put these values into the last call's tensors
    poison: bool = True
    tiling: Tiling = SMALL_TILES  # in the interpreter, for a case
    most_accesses: float = math.inf  # after so many loads and stores, the interpreter gives up
    only_strided: int | None = None  # make every argument contiguous but this one

    def arguments(self) -> Arguments:
        if self.saved:
            return load_call(self.saved, torch.device(self.device))[1]
        return tuple(
            x.contiguous() if isinstance(x, Tensor) and self.only_strided not in (None, index) else x
            for index, x in enumerate(super().arguments())
        )

    def __str__(self) -> str:
        where = "" if self.device == "cpu" else " on the GPU"
        return f"'{self.case.name}' in {str(self.dtype).removeprefix('torch.')}{where}"


def load_op(exercise: Exercise, kernels: str) -> tuple[Path, Op]:
    """The exercise's file in a folder or a backend, and its function."""
    op = exercise.op_cases.op  # a backend sees only the files of the ops that are in the table
    is_own_answer = exercise.is_own and is_built_in(kernels)
    backend = open_backend(str(exercise.answer.parent) if is_own_answer else kernels)
    return backend.files[op], backend.load(op)


class Attempts:
    sanitizer_kind = Sanitizer

    def __init__(self, kernels: str, exercise: Exercise) -> None:
        self.entry = exercise.op_cases
        self.harness_change = guard_harness()
        threads = set(threading.enumerate())
        self.file, self.code = load_op(exercise, kernels)
        self.parts = {part: bound(part) for part in parts_of(self.code)}
        self.violation, self.language = violation_in_source(self.file), language_of(self.file)
        if set(threading.enumerate()) - threads:
            self.violation = Violation("another thread", f"{self.file.name} starts a thread when it is imported")
        self.last_arguments: Arguments = ()
        self.earlier_outputs: list[Tensor] = []

    def loaded(self) -> Reply:
        """The first call. If the student's file does not load, this call gets the error."""
        return Reply()

    def answer(self, question: Question) -> Reply:
        if self.language and not self.language.on_gpu:
            return self._unwatched(question.arguments())
        arguments = self._arguments(question)
        before, reply = copies(arguments), Reply()
        sanitizer = self.sanitizer_kind(question.poison, question.most_accesses) if question.device == "cpu" else None
        watch = LauncherWatch(self.file, arguments, sanitizer)
        tiles = question.tiling.applied(reply.evidence) if sanitizer and not question.saved else nullcontext()
        with self._noting_faults(reply):
            with tiles, watch.watching():
                result = self._call(arguments, watch)
            if sanitizer is None:
                torch.cuda.synchronize()
            self._note_outputs(reply, outputs_of(self.entry, result, arguments), watch)
            reply.violation = self._changed_input(arguments, before)
            if sanitizer and sanitizer.race:
                raise sanitizer.race

        reply.launches, reply.violation = watch.launches, watch.violation or reply.violation or self.violation
        reply.evidence |= asdict(sanitizer.evidence) if sanitizer else {}
        reply.evidence["narrowing"] = watch.narrowing or reply.evidence.get("narrowing")
        return self._guarded(reply)

    def _guarded(self, reply: Reply) -> Reply:
        if changed := self.harness_change():
            reply.violation = Violation("patches the harness", f"Your file replaces {changed}")
        return reply

    def _unwatched(self, arguments: Arguments) -> Reply:
        """For a language whose launches the checker cannot see. The whole call counts as one launch."""
        before, reply = copies(arguments), Reply(launches=1)
        with self._noting_faults(reply):
            self._note_values(reply, outputs_of(self.entry, self.code(*arguments), arguments))
            reply.violation = self._changed_input(arguments, before)
        return reply

    def compile(self, case: Case, card: Card, count_registers: bool) -> Reply:
        """Each kernel's name, shared memory, registers and spills on `card`, as `evidence["kernels"]`."""
        reply = Reply(evidence={"kernels": []})
        kernels: list[Any] = []
        arguments = self.entry.blank_arguments(case, card.half)
        watch = LauncherWatch(self.file, arguments, compiler.compiler_for(card, kernels))
        exact = self.entry.error == 0  # then the assembly is searched for an approximate division
        with self._noting_faults(reply):
            with compiler.keeping_assembly() if exact else nullcontext(), assume(card), watch.watching():
                self._call(arguments, watch)
            for kernel in dict.fromkeys(kernels):
                registers = compiler.registers_and_spills(kernel) if count_registers else (0, 0)
                name, _, shared_bytes = compiler.summary_of(kernel)
                reply.evidence["kernels"].append((name, shared_bytes, *registers))
            reply.evidence["divides_roughly"] = exact and any(map(compiler.divides_roughly, kernels))
        reply.launches, reply.violation = watch.launches, watch.violation
        return reply

    def compile_config(self, case: Case, tiling: Tiling, card: Card) -> Reply:
        """Whether the compiler accepts another autotune config. A config may be too large for the card."""
        reply, arguments = Reply(), self.entry.blank_arguments(case, card.half)
        watch = LauncherWatch(self.file, arguments, compiler.front_end_for(card), poisons=False)
        with self._noting_faults(reply), tiling.applied(reply.evidence), watch.watching():
            self._call(arguments, watch)
        return reply

    def _call(self, arguments: Arguments, watch: LauncherWatch) -> Any:
        return self.code(*arguments, **{name: watch.handed_in(part) for name, part in self.parts.items()})

    def _arguments(self, question: Question) -> Arguments:
        arguments = question.arguments()
        if question.same_tensors:
            for old, new in zip(tensors_in(*self.last_arguments), tensors_in(*arguments), strict=True):
                old.copy_(new)
            return self.last_arguments
        self.last_arguments = arguments
        return arguments

    @contextmanager
    def _noting_faults(self, reply: Reply) -> Iterator[None]:
        try:
            yield
        except TooManyAccesses:
            reply.cut_short = True
        except (Exception, SystemExit) as raised:
            reply.fault = self._fault((raised.__cause__ or raised) if isinstance(raised, KernelError) else raised)

    def _fault(self, error: BaseException) -> Fault:
        trace = "".join(traceback.format_exception(error))
        if isinstance(error, KernelBug):
            return Fault(error.kind, str(error), trace, unmasked=error.unmasked, contiguous=error.contiguous)
        if (site := locate(error, self.file.parent.resolve())) is None:
            return Fault("error", f"{type(error).__name__}: {first_line(error)}", trace)
        refused = site.code.startswith(ASSERTIONS) or "maximum tensor numel" in site.reason
        needs_gpu = "not supported in interpreter" in site.reason
        known = known_error(trace, site.code)
        seen = str(site._replace(kind="", reason=known.says) if known.says else site)
        from_the_compiler = hasattr(error, "src")
        is_here = site.file == self.file.name and (from_the_compiler or not known.elsewhere)
        fault = Fault("error", seen, trace, site.reason, site.code, refused=refused, needs_gpu=needs_gpu)
        return replace(fault, mistake=known.mistake, number=site.line if is_here else None)

    def _note_values(self, reply: Reply, outputs: list[Any]) -> None:
        if stray := [type(each).__name__ for each in outputs if not isinstance(each, Tensor)]:
            raise TypeError(f"{self.entry.op} must return tensors, not {stray[0]}")
        reply.outputs = [x.detach().to("cpu", copy=True) for x in outputs]
        reply.unwritten = [torch.zeros(x.shape, dtype=torch.bool) for x in reply.outputs]

    def _note_outputs(self, reply: Reply, outputs: list[Any], watch: LauncherWatch) -> None:
        self._note_values(reply, outputs)
        reply.from_kernels = all(storage_of(x) in watch.from_kernels for x in outputs)
        sanitizer = watch.sanitizer
        reply.unwritten = [
            is_poison(copy) | sanitizer.unwritten(x) if sanitizer else is_poison(copy)
            for x, copy in zip(outputs, reply.outputs, strict=True)
        ]
        if sanitizer and outputs:
            reply.repeats_itself = any(torch.equal(reply.outputs[0], old) for old in self.earlier_outputs)
            self.earlier_outputs.append(reply.outputs[0])

    def _changed_input(self, arguments: Arguments, before: Arguments) -> Violation | None:
        for index in changed_inputs(self.entry, arguments, before):
            name = self.entry.parameters[index]
            return Violation("changes its inputs", f"After the call, `{name}` no longer holds what it held before")
        return None
