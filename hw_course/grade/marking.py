"""Mark one student's files: the checker's cases, then a model, and then, on a GPU, the timing."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import Path
from random import SystemRandom
from shlex import quote
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import torch

from hw_course.check.attempt import Question
from hw_course.check.child import ExerciseChild
from hw_course.check.examine import one_at_a_time_on_the_gpu
from hw_course.check.exercise import Exercise
from hw_course.check.marking import Marked
from hw_course.check.reply import Reply
from hw_course.check.run import check_one, started, with_name
from hw_course.check.settings import Settings
from hw_course.check.verdict import FAIL, PASS, TODO
from hw_course.grade.likeness import fingerprint, fingerprint_of_files
from hw_course.grade.models import IN_FP8, model_for, reference_logits
from hw_course.grade.records import Mark
from hw_course.grade.syllabus import Syllabus
from hw_course.grade.trials import MarkingAttempts
from hw_course.grade.work import Files, with_imports
from hw_course.harness.accuracy import logit_errors
from hw_course.harness.machine import ceilings
from hw_kernels.cpu.dispatch import lacks_fp8
from hw_kernels.errors import UserError
from hw_kernels.languages import language_of

PATIENCE = 6  # a model, or a case that has to be compiled, gets this many times a case's limit
LOGIT_ERROR, FP8_LOGIT_ERROR = 0.02, 0.25  # wide enough for any rounding that the checker allows
LEAST_SHARE_OF_FLOOR = 0.5  # small inputs stay in the cache, so an honest kernel can come somewhat under its floor


class Failure(Exception):
    """A kernel has passed the checker, but it fails a later stage of the marking."""


def mark_files(files: Files, syllabus: Syllabus, device: str) -> Iterator[Mark]:
    """The files go to a folder of their own, so nothing else that was handed in can be run."""
    with TemporaryDirectory(prefix="hw_grade_") as scratch:
        folder = Path(scratch).resolve()
        for name, content in files.items():
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            (folder / f"{name}.py").write_bytes(content)
        for name, exercise in syllabus.set_exercises.items():
            mark = Marker(exercise, file_to_check(exercise, folder), syllabus, device).mark()
            mark.message = mark.message.replace(f" --kernels {quote(str(folder))}", "").replace(f"{folder}/", "")
            if mark.status != TODO and not exercise.is_speed:
                mark.fingerprint = fingerprint(exercise, files[name], with_imports([name], files, bytes).values())
            elif mark.status == PASS:
                mark.fingerprint = fingerprint_of_files([files[name] for name in exercise.ops if name in files])
            yield mark.shortened()


def file_to_check(exercise: Exercise, folder: Path) -> Path:
    """The exercise's own file. A speed exercise has none, and gets the first unfinished file that it starts from."""
    files = [folder / f"{name}.py" for name in exercise.starts_from or [exercise.name]]
    return next((file for file in files if not (file.exists() and started(file))), files[0])


class Marker:
    def __init__(self, exercise: Exercise, file: Path, syllabus: Syllabus, device: str) -> None:
        self.exercise, self.op, self.file = exercise, exercise.name, file
        self.seed = SystemRandom().randrange(10**6)
        self.settings = Settings(
            device, seconds=syllabus.limits.seconds, seed=self.seed, memory_gb=syllabus.limits.memory_gb
        )
        self.is_op, gpu = exercise.is_op, self.settings.gpu
        on_gpu = gpu and self.is_op and not (exercise.op_cases.needs_fp8 and lacks_fp8(gpu))
        self.device, self.for_speed = device if on_gpu else "cpu", bool(on_gpu) and self.op in syllabus.timed

    def mark(self) -> Mark:
        mark = Mark(self.op, TODO, f"There is no {self.file.name}.", for_speed=self.for_speed)
        if not self.file.exists():
            return mark
        try:
            self._check(mark)
            if mark.status == PASS and self.is_op:
                with one_at_a_time_on_the_gpu if self.device != "cpu" else nullcontext():
                    self._run_in_model(mark)
                    if self.for_speed:
                        self._time(mark)
        except Failure as failure:
            mark.status, mark.message = FAIL, str(failure)
        return mark

    def _check(self, mark: Mark) -> None:
        if (language := language_of(self.file)) and not language.on_gpu:
            raise Failure(f"The checker cannot see whether a {language.title} kernel did the work; write it in Triton.")
        verdict = with_name(check_one(self.exercise, str(self.file.parent), self.file, self.settings))
        mark.status, mark.message, mark.details = verdict.status, verdict.seen, verdict.details
        mark.details = [*mark.details, *filter(None, [verdict.finding])]
        mark.mistake, mark.likely_mistake = verdict.mistake, verdict.likely_mistake
        mark.seed = self.seed if self.is_op and verdict.status != TODO else None

    def _run_in_model(self, mark: Mark) -> None:
        if not (model := model_for(self.op)):
            return
        with self._child(str(self.file.parent)) as child:
            reply = self._ask(child, MarkingAttempts.in_model, model, self.device)
        if trouble := reply.fault or reply.violation:
            raise Failure(f"The kernel passes its cases, but not in {model}: {trouble.seen.rstrip('.')}.")
        (logits, tokens), limit = reply.outputs, FP8_LOGIT_ERROR if model == IN_FP8 else LOGIT_ERROR
        error = logit_errors(logits, reference_logits(model, self.device)).median().item()
        if not (error <= limit and logits.isfinite().all()):
            raise Failure(
                f"The kernel passes its cases, but in {model} its logit error is {error:.2g}, over {limit:g}."
            )
        if not tokens.equal(logits.argmax(dim=1, keepdim=True)):
            raise Failure(
                f"The kernel passes its cases, but in {model} a token was chosen that does not have the best logit."
            )
        mark.message += f" The kernel is right in {model}."

    def _time(self, mark: Mark) -> None:
        """The example is timed straight after the student's kernel, in the same way and on the same values."""
        cases = self.exercise.op_cases.model_cases
        questions = [Question(self.op, case, self.settings.target.half, self.seed, self.device) for case in cases]
        times = []
        with self._child(str(self.file.parent)) as child:
            for question in questions:
                reply = self._ask(child, MarkingAttempts.timed, question)
                if reply.fault and not reply.violation:
                    mark.message += f" The kernel could not be timed: {reply.fault.seen.rstrip('.')}."
                    return
                times.append(checked_time(Marked(question, reply)))
        with self._child("example") as child:
            examples = [self._ask(child, MarkingAttempts.timed, question) for question in questions]
        if fault := next((each.fault for each in examples if each.fault), None):
            raise UserError(f"the example of {self.op} could not be timed: {fault.seen}")
        mark.time_us, mark.example_us = geometric_mean(times), geometric_mean(x.evidence["us"] for x in examples)

    def _child(self, kernels: str) -> ExerciseChild:
        return ExerciseChild(kernels, self.exercise, self.settings.memory_gb, MarkingAttempts)

    def _ask(self, child: ExerciseChild, method: Callable[..., Reply], *arguments: object) -> Reply:
        return child.ask(method, *arguments, seconds=PATIENCE * self.settings.seconds)


def checked_time(timed: Marked) -> float:
    """The microseconds that the child reports. The timed call must be right, and its time must be possible."""
    question, reply = timed.question, timed.reply
    if reply.violation or not timed.right:
        seen = reply.violation.seen if reply.violation else timed.symptom()
        raise Failure(f"The kernel passes its cases, but not while it is timed. Case {question}: {seen.rstrip('.')}.")
    limits = ceilings(torch.device(question.device), question.dtype)
    assert limits, "kernels are timed only on a GPU"
    us, floor_us = float(reply.evidence["us"]), question.floor_us(limits)
    if not us >= LEAST_SHARE_OF_FLOOR * floor_us:
        raise Failure(f"Case {question} was timed at {us:.3g} µs, but the card needs {floor_us:.3g} for it.")
    return us
