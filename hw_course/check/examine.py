"""The examination of one exercise: interpreted cases, repeats, the compiler, and a GPU if there is one."""

import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from random import Random, randrange

import torch

from hw_course.cases import TABLE, Case
from hw_course.cases.costs import least_work
from hw_course.cases.table import FROM_A_MODEL, working_dtype
from hw_course.check.attempt import Question
from hw_course.check.diagnose import Diagnosis, breach_in, diagnose
from hw_course.check.isolation import Isolated
from hw_course.check.marking import Marked
from hw_course.check.mistakes import MISTAKES
from hw_course.check.other_tiles import diagnose_tiles, in_other_tiles, is_excused
from hw_course.check.settings import Settings
from hw_course.check.tilings import Tiling
from hw_course.check.verdict import FAIL, LOAD_ERROR, PASS, UNAVAILABLE, Verdict
from hw_kernels.cpu.dispatch import lacks_fp8

DTYPES = (torch.float32, torch.bfloat16)
REPEATS = 12
NOT_INTERPRETABLE = "not supported in interpreter"  # inline assembly, for one

one_at_a_time_on_the_gpu = threading.Lock()


class Examination:
    def __init__(self, kernels: str, op: str, file: Path, settings: Settings) -> None:
        self.kernels, self.op, self.file, self.settings = kernels, op, file, settings
        self.entry = TABLE[op]
        self.seed = randrange(10**6) if settings.seed is None else settings.seed
        self.failing: Question | None = None
        self.notes: list[str] = []
        self.blocks: dict[str, int] = {}  # every name that the launcher has given to `tiles`
        self.configs = 0  # the most that one of its autotuners has
        self.gpu_unfit = lacks_fp8(settings.gpu) if self.entry.needs_fp8 and settings.gpu else None
        if self.gpu_unfit:
            self.settings = replace(settings, device="cpu")

    def verdict(self) -> Verdict:
        with Isolated(self.kernels, self.op, self.settings.memory_gb) as self.process:
            loaded = self.process.ask("load", seconds=max(self.settings.seconds, 60))
            if loaded.fault:
                status = UNAVAILABLE if loaded.fault[0] == "unavailable" else LOAD_ERROR
                return Verdict(self.op, status, loaded.fault[1], str(self.file), traceback=loaded.traceback)
            if self.settings.saved:
                return self._replay() or self._passed("The saved call gives the reference's result.")
            return self.examine()

    def examine(self) -> Verdict:
        return self._interpreted() or self._on_a_card() or self._passed(self._summary())

    def questions(self, device: str) -> list[Question]:
        small = [case for case in self.entry.cases if case.small]
        ragged = next((case for case in small if case.name == "ragged"), small[1])
        cases = [*small, ragged.stretched(Random(self.seed))]
        return [
            Question(self.op, case, dtype, self.seed + number, device)
            for number, case in enumerate(cases)
            for dtype in (DTYPES[:1] if case.once else DTYPES)
        ]

    def ask(self, question: Question) -> Marked:
        seconds = self.settings.seconds * (
            question.case.patience if question.device == "cpu" else 6
        )  # a GPU has to compile first
        answer = self.process.ask("answer", question, seconds=seconds)
        self.blocks |= answer.evidence.get("tiles", {})
        self.configs = max(self.configs, answer.evidence.get("configs", 0))
        return Marked(question, answer)

    def _interpreted(self) -> Verdict | None:
        """Even where there is a GPU: only the interpreter can say which line and which program went wrong."""
        questions = self.questions("cpu")
        self.cases_run = len(questions)
        failure = self._sit(questions) or self._repeated(questions[0]) or self._in_other_tiles(questions)
        if failure is None or NOT_INTERPRETABLE not in failure.message:
            return failure
        if not self.settings.use_gpu:
            return Verdict(self.op, UNAVAILABLE, f"Only a GPU can run this. {failure.message}", str(self.file))
        self.cases_run = 0
        self.notes.append("It cannot be interpreted, so its accesses were not checked.")
        return None

    def _sit(self, questions: list[Question]) -> Verdict | None:
        """All the cases are run, even after one fails: which of them pass is a symptom too."""
        marks = []
        for question in questions:
            marks.append(marked := self.ask(question))
            if breach := breach_in(marked):
                lazy = breach[0] == "no launch" and any(each.answer.launches for each in marks)
                return self._failed(marked, breach[1], self._why_lazy(marks) if lazy else Diagnosis(breach[0]))
            fault = marked.answer.fault
            if fault and (fault[0] == "died" or question.device != "cpu"):
                break  # after a fault, a GPU is of no more use to that process
        if first := next((each for each in marks if not each.right), None):
            stopped = marks[-1].answer.fault and (marks[-1].answer.fault[0] == "died" or first.question.device != "cpu")
            return self._failed(first, first.symptom(), None if stopped else diagnose(marks, self.ask))
        return None

    def _why_lazy(self, marks: list[Marked]) -> Diagnosis:
        """It launched for some cases and not for this one: is that down to the shape, or to how many came before?"""
        again = self.ask(marks[0].question._replace(seed=self.seed + 999))
        return Diagnosis("hard-coded shape" if again.answer.launches else "right only at first")

    def _repeated(self, question: Question) -> Verdict | None:
        """New values in the same tensors, again and again, as in a model or under a timer."""
        for repeat in range(REPEATS):
            marked = self.ask(question._replace(seed=question.seed + 1000 + repeat, same_tensors=repeat > 0))
            if not marked.right or breach_in(marked):
                mistake = "cached result" if marked.answer.repeats_itself else "right only at first"
                seen = marked.symptom() if not marked.right else "Its kernel did not make this output"
                return self._failed(marked, seen, Diagnosis(mistake))
        return None

    def _in_other_tiles(self, small: list[Question]) -> Verdict | None:
        for marked in in_other_tiles(small, list(self.blocks), self.settings.target, self.ask):
            if is_excused(marked):
                why = "its blocks are too small for so large a case" if marked.answer.cut_short else marked.symptom()
                self.notes += [f"Skipped the case {marked.title}: {why}."] * self.settings.verbose
            elif breach := breach_in(marked):
                return self._failed(marked, breach[1], Diagnosis(breach[0]))
            elif not marked.right:
                return self._failed(marked, marked.symptom(), diagnose_tiles(marked, self.ask))
            else:
                self.cases_run += 1
        return None

    def _on_a_card(self) -> Verdict | None:
        if self.settings.verbose:
            self.notes += self._traffic()
        if not self.settings.use_gpu:
            return self._compiled()
        fresh, half = self.questions("cuda")[-2], (self.settings.gpu or self.settings.target).half
        questions = [fresh, *(fresh._replace(case=case, dtype=half) for case in (fresh.case, *self._model_cases()))]
        self.cases_run += len(questions)
        if failure := self._compiled():
            return failure
        with one_at_a_time_on_the_gpu:
            return self._sit(questions)

    def _model_cases(self) -> list[Case]:
        return [case for case in self.entry.cases if case.model_sized and not case.benchmark_only]

    def _compiled(self) -> Verdict | None:
        """At a model's size, and for the small case that takes the most branches."""
        card = self.settings.target
        dtype = str(card.half).removeprefix("torch.")

        def options_on(case: Case) -> int:
            arguments = self.entry.blank_arguments(case, DTYPES[1])
            flat = (value for each in arguments for value in (each if isinstance(each, tuple) else [each]))
            return sum(value is not None and value is not False for value in flat)

        model, fullest = self._model_cases()[-1], max((case for case in self.entry.cases if case.small), key=options_on)
        for case in [model, fullest] if options_on(fullest) > options_on(model) else [model]:
            answer = self.process.ask("compile", case, card, self.settings.verbose, seconds=6 * self.settings.seconds)
            where = f"For the {card.name} (sm_{card.capability}), on the case '{case.name}' in {dtype}"
            if answer.breach:
                return self._verdict(f"{where}: {answer.breach[1]}", Diagnosis(answer.breach[0]), [])
            if answer.fault:
                return self._verdict(f"{where}: {answer.fault[1]}", Diagnosis("does not compile"), [], answer.traceback)
            if not answer.launches:
                return self._verdict(f"{where}: no kernel was launched", Diagnosis("no launch"), [])
            if case is model and answer.evidence["divides_roughly"]:
                return self._verdict(f"{where}: it divides floats with `/`", Diagnosis("approximate division"), [])
            for name, shared, registers, spilled in answer.evidence["kernels"]:
                if shared > card.shared_memory:
                    seen = f"{name} needs {shared // 1024} KB of shared memory, of {card.shared_memory // 1024}"
                    return self._verdict(f"{where}: {seen}", Diagnosis("too much shared memory"), [])
                if self.settings.verbose and case is model:
                    self.notes.append(
                        f"{name}, for the {card.name} on '{case.name}': {registers} registers, "
                        f"{spilled} bytes spilled, {shared / 1024:.3g} KB of shared memory."
                    )
        return self._other_configs_compiled(model)

    def _other_configs_compiled(self, case: Case) -> Verdict | None:
        card = self.settings.target
        for config in range(1, self.configs):
            tiling = Tiling(card=card, config=config)
            answer = self.process.ask("compile_config", case, tiling, card, seconds=6 * self.settings.seconds)
            if answer.fault and not answer.refused:
                where = f"For the {card.name}, in the config {'; '.join(answer.evidence.get('winners', ()))}"
                return self._verdict(f"{where}: {answer.fault[1]}", Diagnosis("does not compile"), [], answer.traceback)
        return None

    def _traffic(self) -> Iterator[str]:
        """Bytes are counted in the card's tiles: it is their size that decides how often an element is read."""
        case = next((case for case in self.entry.cases if case.name == "traffic"), self.entry.cases[1])
        marked = self.ask(
            Question(self.op, case, DTYPES[1], self.seed, tiling=Tiling(card=self.settings.target.portable()))
        )
        if moved := marked.answer.evidence.get("bytes_moved"):
            least, _ = least_work(self.op, marked.arguments)
            yield f"{marked.call()} in bfloat16:"
            yield f"its programs load and store {moved:,} bytes, {moved / least:.2f}× the least possible, {least:,.0f}."

    def _replay(self) -> Verdict | None:
        device = "cuda" if self.settings.use_gpu else "cpu"
        question = Question(self.op, FROM_A_MODEL, DTYPES[0], 0, device, self.settings.saved)
        question = question._replace(dtype=working_dtype(question.arguments()))
        marked = Marked(question, self.process.ask("answer", question, seconds=30 * self.settings.seconds))
        return None if marked.right else self._failed(marked, marked.symptom(), diagnose([marked], self.ask))

    def _summary(self) -> str:
        if self.settings.use_gpu:
            return f"{self.cases_run} cases, interpreted and on the GPU."
        return f"{self.cases_run} cases, interpreted; compiles for sm_{self.settings.target.capability}."

    def _passed(self, message: str) -> Verdict:
        message += f" It was not run on your GPU: {self.gpu_unfit}." if self.gpu_unfit else ""
        return Verdict(self.op, PASS, message, str(self.file), details=self.notes)

    def _failed(self, marked: Marked, seen: str, diagnosis: Diagnosis | None) -> Verdict:
        self.failing = marked.question
        details = [marked.call(), *marked.picture()]
        verdict = self._verdict(f"Case {marked.title}: {seen}", diagnosis, details, marked.answer.traceback)
        verdict.details += [f"The same inputs again: --seed {self.seed}"] * self.settings.verbose
        verdict.case = str(marked.question)
        return verdict

    def _verdict(self, seen: str, found: Diagnosis | None, details: list[str], traceback: str | None = None) -> Verdict:
        message = f"{seen.rstrip('.')}."
        if found:
            detail = f" ({found.detail})" if found.detail else ""
            message += f"\nLikely mistake: {found.mistake}{detail}. {MISTAKES[found.mistake]}"
        return Verdict(self.op, FAIL, message, str(self.file), found and found.mistake, None, details, traceback)
