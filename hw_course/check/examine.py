"""The examination of one exercise: interpreted cases, repeats, the compiler, and a GPU if there is one.

Each stage returns a verdict if the kernel fails that stage, and None if it passes. So `a() or b()` stops at the first
failure.
"""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from random import Random, randrange

import torch

from hw_course.cases import Case
from hw_course.cases.costs import least_work
from hw_course.cases.table import FROM_A_MODEL, working_dtype
from hw_course.check.attempt import Attempts, Question
from hw_course.check.child import ExerciseChild
from hw_course.check.diagnose import diagnose, violation_in
from hw_course.check.exercise import Exercise
from hw_course.check.marking import Marked
from hw_course.check.mistakes import Mistake
from hw_course.check.other_tiles import diagnose_tiles, in_other_tiles, is_excused
from hw_course.check.parts import first_wrong_part
from hw_course.check.pattern import pattern_of
from hw_course.check.reply import Fault
from hw_course.check.settings import Settings
from hw_course.check.tilings import Tiling, unequal_tilings
from hw_course.check.verdict import LOAD_ERROR, PASS, UNAVAILABLE, Lead, Verdict
from hw_kernels.cpu.dispatch import lacks_fp8
from hw_kernels.files import keyword_parameters
from hw_kernels.languages import language_of

DTYPES = (torch.float32, torch.bfloat16)
REPEATS = 12
PATIENCE = 6  # a call that has to compile first gets this many times the time limit
REPLAY_PATIENCE = 30  # the same for a call that was saved from a model, which is far larger than a case
FRESH_SEEDS = 1000  # added to the seed for values that no case has used

one_at_a_time_on_the_gpu = threading.Lock()


class Examination:
    """`kernels` names the student's folder, or a built-in backend. `file` is this exercise's file in it."""

    attempts = Attempts  # the class that runs the student's code in the child

    def __init__(self, exercise: Exercise, kernels: str, file: Path, settings: Settings) -> None:
        self.exercise, self.kernels, self.file, self.settings = exercise, kernels, file, settings
        self.op, self.entry, self.source = exercise.name, exercise.op_cases, file.read_bytes()
        self.seed = randrange(10**6) if settings.seed is None else settings.seed
        self.compile_seconds = PATIENCE * settings.seconds
        self.failing: Marked | None = None
        self.notes: list[str] = []
        self.blocks: dict[str, int] = {}  # every name that the launcher has given to `tiles`
        self.configs = 0  # the largest number of configs that any of the kernel's autotuners has
        self.why_not_on_gpu = lacks_fp8(settings.gpu) if self.entry.needs_fp8 and settings.gpu else None
        if self.why_not_on_gpu:
            self.settings = replace(settings, device="cpu")

    def verdict(self) -> Verdict:
        with ExerciseChild(self.kernels, self.exercise, self.settings.memory_gb, self.attempts) as self.child:
            if fault := self.child.ask(Attempts.loaded, seconds=max(self.settings.seconds, 60)).fault:
                status = UNAVAILABLE if fault.kind == "unavailable" else LOAD_ERROR
                died = fault.kind == "died"
                return Verdict(self.op, status, fault.seen, str(self.file), traceback=fault.traceback, stopped=died)
            if self.settings.saved:
                return self._replay() or self._passed("The saved call gives the reference's result.")
            return self.examine()

    def examine(self) -> Verdict:
        return self._interpreted() or self._compiled_and_on_the_gpu() or self._passed(self._summary())

    def run_here(self) -> None:
        """Run the case that failed, or else the first case, in this process."""
        question = self.failing.question if self.failing else self.questions("cpu")[0]
        print(f"Running the case {question} here.", flush=True)
        Attempts(self.kernels, self.exercise).answer(replace(question, same_tensors=False))

    def questions(self, device: str) -> list[Question]:
        """The small cases, and last a case of a random new size. Each is asked in fp32 and then in bf16."""
        fresh = self.entry.ragged_case.stretched(Random(self.seed))
        return [
            Question(self.op, case, dtype, self.seed + number, device)
            for number, case in enumerate([*self.entry.small_cases, fresh])
            for dtype in (DTYPES[:1] if case.once else DTYPES)
        ]

    def ask(self, question: Question) -> Marked:
        patience = question.case.patience if question.device == "cpu" else PATIENCE
        reply = self.child.ask(Attempts.answer, question, seconds=patience * self.settings.seconds)
        self.blocks |= reply.evidence.get("tiles", {})
        self.configs = max(self.configs, reply.evidence.get("configs", 0))
        return Marked(question, reply)

    def _interpreted(self) -> Verdict | None:
        """This runs even with a GPU, because only the interpreter can say which line and which program went wrong."""
        questions = self.questions("cpu")
        self.cases_run = len(questions)
        if not (failure := self._run_cases(questions)):
            with self._compiling_ahead() if self.settings.compile_ahead else nullcontext():
                failure = self._repeated(questions[0]) or self._in_other_tiles(questions)
        reply = self.failing.reply if self.failing else None
        needs_gpu = reply and reply.fault and reply.fault.needs_gpu and not reply.violation
        if failure is None or not needs_gpu:
            return failure
        if not self.settings.use_gpu:
            return Verdict(self.op, UNAVAILABLE, f"Only a GPU can run this. {failure.message}", str(self.file))
        self.cases_run = 0
        self.notes.append("The kernel cannot be interpreted, so its loads and stores were not checked.")
        return None

    @contextmanager
    def _compiling_ahead(self) -> Iterator[None]:
        """Fill Triton's cache from a second child, so that `_compiled` has nothing to wait for."""
        twin = type(self)(self.exercise, self.kernels, self.file, self.settings)
        with (
            ExerciseChild(self.kernels, self.exercise, self.settings.memory_gb) as twin.child,
            ThreadPoolExecutor(1) as pool,
        ):
            pool.submit(twin._compiled)
            yield

    def _run_cases(self, questions: list[Question]) -> Verdict | None:
        """All the cases are run, even after one fails: which of them pass is a symptom too."""
        marks = []
        for question in questions:
            marks.append(marked := self.ask(question))
            if violation := violation_in(marked):
                stopped_launching = violation.mistake == "no launch" and any(each.reply.launches for each in marks)
                mistake = self._why_no_launch(marks) if stopped_launching else Mistake(violation.mistake)
                return self._failed(marked, violation.seen, mistake)
            # After a fault on a GPU, that process cannot use the GPU again.
            if stopped := marked.reply.died or (marked.reply.fault and question.device != "cpu"):
                break
        if first := next((each for each in marks if not each.right), None):
            return self._failed(first, first.symptom(), None if stopped else diagnose(marks, self.ask), marks)
        return None

    def _why_no_launch(self, marks: list[Marked]) -> Mistake:
        """The op launched a kernel for earlier cases only. The cause is the shape, or the number of calls so far."""
        again = self.ask(replace(marks[0].question, seed=self.seed + FRESH_SEEDS - 1))
        return Mistake("hard-coded shape" if again.reply.launches else "right only at first")

    def _repeated(self, question: Question) -> Verdict | None:
        """Call the op many times with new values in the same tensors, as a model or a timer does."""
        for repeat in range(REPEATS):
            marked = self.ask(replace(question, seed=question.seed + FRESH_SEEDS + repeat, same_tensors=repeat > 0))
            if not marked.right or violation_in(marked):
                mistake = "cached result" if marked.reply.repeats_itself else "right only at first"
                seen = marked.symptom() if not marked.right else "Its kernel did not make this output"
                return self._failed(marked, seen, Mistake(mistake))
        return None

    def _in_other_tiles(self, small: list[Question]) -> Verdict | None:
        for marked in in_other_tiles(small, list(self.blocks), self.settings.target, self.ask):
            if is_excused(marked):
                why = "it would take too long to interpret" if marked.reply.cut_short else marked.symptom()
                if self.settings.verbose:
                    self.notes.append(f"Skipped the case {marked.title}: {why}.")
            elif violation := violation_in(marked):
                return self._failed(marked, violation.seen, Mistake(violation.mistake))
            elif not marked.right:
                return self._failed(marked, marked.symptom(), diagnose_tiles(marked, self.ask))
            else:
                self.cases_run += 1
        return None

    def _compiled_and_on_the_gpu(self) -> Verdict | None:
        if self.settings.verbose:
            self.notes += self._traffic()
        if not self.settings.use_gpu:
            return self._compiled()
        *_, fresh, _fresh_in_bf16 = self.questions("cuda")
        half = (self.settings.gpu or self.settings.target).half
        questions = [fresh, *(replace(fresh, case=case, dtype=half) for case in (fresh.case, *self.entry.model_cases))]
        self.cases_run += len(questions)
        if failure := self._compiled():
            return failure
        with one_at_a_time_on_the_gpu:
            return self._run_cases(questions)

    def _compiled(self) -> Verdict | None:
        """Compile the case that has a model's size, and the small case that takes the most branches."""
        card = self.settings.target
        dtype = str(card.half).removeprefix("torch.")

        def arguments_given(case: Case) -> int:
            """An optional argument, such as a bias, switches on a branch of the kernel."""
            arguments = self.entry.blank_arguments(case, DTYPES[1])
            flat = (value for each in arguments for value in (each if isinstance(each, tuple) else [each]))
            return sum(value is not None and value is not False for value in flat)

        model, fullest = self.entry.model_cases[-1], max(self.entry.small_cases, key=arguments_given)
        for case in [model, fullest] if arguments_given(fullest) > arguments_given(model) else [model]:
            reply = self.child.ask(Attempts.compile, case, card, self.settings.verbose, seconds=self.compile_seconds)
            where = f"For the {card.name} (sm_{card.capability}), on the case '{case.name}' in {dtype}"
            if reply.violation:
                return self._failed_on_card(where, reply.violation.seen, reply.violation.mistake)
            if reply.fault:
                return self._not_compiled(where, reply.fault)
            if not reply.launches:
                return self._failed_on_card(where, "no kernel was launched", "no launch")
            if case is model and reply.evidence["divides_roughly"]:  # only for an op that must match bit for bit
                return self._failed_on_card(where, "it divides floats with `/`", "approximate division")
            for name, shared, registers, spilled in reply.evidence["kernels"]:
                if shared > card.shared_memory:
                    seen = f"{name} needs {shared // 1024} KB of shared memory, of {card.shared_memory // 1024}"
                    return self._failed_on_card(where, seen, "too much shared memory")
                if self.settings.verbose and case is model:
                    self.notes.append(
                        f"{name}, for the {card.name} on '{case.name}': {registers} registers, "
                        f"{spilled} bytes spilled, {shared / 1024:.3g} KB of shared memory."
                    )
        return self._other_configs_compiled(model)

    def _other_configs_compiled(self, case: Case) -> Verdict | None:
        """`_compiled` has done an autotuner's first config. A config that the card refuses is skipped, as on a GPU."""
        card = self.settings.target
        for config in range(1, self.configs):
            tiling = Tiling(card=card, config=config)
            reply = self.child.ask(Attempts.compile_config, case, tiling, card, seconds=self.compile_seconds)
            if reply.fault and not reply.fault.refused:
                where = f"For the {card.name}, in the config {'; '.join(reply.evidence.get('winners', ()))}"
                return self._not_compiled(where, reply.fault)
        return None

    def _traffic(self) -> Iterator[str]:
        """Bytes are counted in the card's tiles, because the tile size decides how often an element is read."""
        tiling = Tiling(card=self.settings.target.portable())
        marked = self.ask(Question(self.op, self.entry.traffic_case, DTYPES[1], self.seed, tiling=tiling))
        if moved := marked.reply.evidence.get("bytes_moved"):
            least, _ = least_work(self.op, marked.arguments)
            yield f"{marked.call()} in bfloat16:"
            yield f"its programs load and store {moved:,} bytes, {moved / least:.2f}× the least possible, {least:,.0f}."

    def _replay(self) -> Verdict | None:
        device = "cuda" if self.settings.use_gpu else "cpu"
        question = Question(self.op, FROM_A_MODEL, DTYPES[0], 0, device, self.settings.saved)
        question = replace(question, dtype=working_dtype(question.arguments()))
        marked = Marked(
            question, self.child.ask(Attempts.answer, question, seconds=REPLAY_PATIENCE * self.settings.seconds)
        )
        return None if marked.right else self._failed(marked, marked.symptom(), diagnose([marked], self.ask))

    def _summary(self) -> str:
        if self.settings.use_gpu:
            return f"{self.cases_run} cases, interpreted and on the GPU."
        return f"{self.cases_run} cases, interpreted; compiles for sm_{self.settings.target.capability}."

    def _passed(self, message: str) -> Verdict:
        message += f" It was not run on your GPU: {self.why_not_on_gpu}." if self.why_not_on_gpu else ""
        return Verdict(self.op, PASS, message, str(self.file), details=self.notes)

    def _failed(self, marked: Marked, seen: str, mistake: Mistake | None, marks: Sequence[Marked] = ()) -> Verdict:
        self.failing, fault = marked, marked.reply.fault
        verdict = Verdict.failure(self.exercise, self.file, f"Case {marked.title}: {seen}", mistake)
        verdict.case, verdict.traceback = str(marked.question), fault.traceback if fault else None
        verdict.details, verdict.stopped = [marked.call(), *marked.picture()], marked.reply.died
        if self.settings.verbose:
            verdict.details.append(f"The same inputs again: --seed {self.seed}")
        verdict.line = fault.number if fault else None
        can_search = (marked.question.device == "cpu" or marked.question.saved) and not language_of(self.file)
        if can_search and not (marked.reply.violation or verdict.stopped) and (marked.reply.launches or fault):
            sentences = [*pattern_of(marked, marks)]
            if keyword_parameters(self.file):
                reply = self.child.ask(first_wrong_part, marked.question, seconds=self.settings.seconds)
                sentences += reply.evidence.get("part", ())
            verdict.finding, verdict.lead = " ".join(sentences), self._lead(marked)
        return verdict

    def _lead(self, failed: Marked) -> Lead:
        small, fault = [each for each in self.questions("cpu") if each.case.patience == 1], failed.reply.fault
        in_fp32 = [each for each in small if each.dtype == torch.float32]
        ragged = next(each for each in in_fp32 if each.case is self.entry.ragged_case)
        tilings = unequal_tilings([*self.blocks]) or [Tiling(dict.fromkeys(self.blocks, 32))]
        first = [] if failed.question.saved else [failed.question]  # a model's call is too slow to try edits on
        quick = [*first, *in_fp32, *(replace(ragged, tiling=each) for each in tilings)]
        others = [each for each in small if each not in quick]
        return Lead(self.kernels, self.source, quick, others, fault.kind if fault else None, self.settings.memory_gb)

    def _failed_on_card(self, where: str, seen: str, mistake: str) -> Verdict:
        return Verdict.failure(self.exercise, self.file, f"{where}: {seen}", Mistake(mistake))

    def _not_compiled(self, where: str, fault: Fault) -> Verdict:
        verdict = self._failed_on_card(where, fault.seen, "does not compile")
        return replace(verdict, traceback=fault.traceback, line=fault.number)
