"""The examination of a speed exercise: are its kernels right, and does their predicted time meet the targets?

The time is predicted for an H100, and never measured. So the verdict on speed is the same on every machine.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path
from shlex import join

import torch

from hw_course.check.child import ExerciseChild
from hw_course.check.course import exercise
from hw_course.check.diagnose import violation_in
from hw_course.check.examine import PATIENCE, Examination
from hw_course.check.exercise import Exercise, Target
from hw_course.check.mistakes import Mistake
from hw_course.check.on_an_h100 import AttemptsOnAnH100
from hw_course.check.other_tiles import is_excused
from hw_course.check.reply import Reply
from hw_course.check.run import check_one, with_name
from hw_course.check.settings import Settings
from hw_course.check.sources import digest_of
from hw_course.check.tilings import Tiling
from hw_course.check.verdict import PASS, SLOW, Verdict, has_passed
from hw_kernels.backends import open_backend
from hw_kernels.cards import H100
from hw_kernels.cpu.waits import TOO_EARLY
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.plan import UNFUSED

MOST_ACCESSES = 8000  # a case that needs more loads and stores than this takes too long to interpret
LEAST_SHARE_OF_FLOOR = 0.5  # a kernel that is predicted to be faster than this has left out some of the work


@dataclass(frozen=True)
class Standing:
    """One target, and the prediction for it."""

    target: Target
    launches: list[tuple[str, float, bool]]  # each kernel's name, its time, and whether its launch is dependent
    limit: str
    floor_us: float
    called: dict[str, str]  # each op that ran -> its backend

    @property
    def us(self) -> float:
        return sum(us for _, us, _ in self.launches)

    def misses(self) -> Iterator[str]:
        target, ordinary = self.target, [name for name, _, dependent in self.launches if not dependent]
        if self.us > target.us:
            yield f"Its limit is {self.limit}."
        if target.launches is not None and len(self.launches) > target.launches:
            yield f"It makes {len(self.launches)} launches, and the target is {target.launches}."
        if target.ordinary_launches is not None and len(ordinary) > target.ordinary_launches:
            allowed = f"at most {target.ordinary_launches}" if target.ordinary_launches else "none"
            yield f"These are not dependent launches: {', '.join(ordinary)}. The target allows {allowed}."

    def __str__(self) -> str:
        op, case, us = self.target[:3]
        time = f"{op} on '{case}': predicted {self.us:,.1f} µs, and the target is {us:g} µs."
        return " ".join([time, *self.misses()])


class ExaminationOnAnH100(Examination):
    """An op's cases again, with the code paths and the tiles that its launcher chooses on an H100."""

    attempts = AttemptsOnAnH100

    def examine(self) -> Verdict:
        small = [question for question in self.questions("cpu") if question.dtype == torch.float32]
        large = [replace(small[0], case=case, dtype=torch.bfloat16) for case in self.entry.cases if case.large]
        for question in (*small, *large):
            marked = self.ask(replace(question, tiling=Tiling(card=H100), most_accesses=MOST_ACCESSES))
            if is_excused(marked):
                continue
            if violation := violation_in(marked):
                return self._failed(marked, violation.seen, Mistake(violation.mistake))
            if not marked.right:
                seen = marked.symptom()
                mistake = Mistake("access before the wait") if TOO_EARLY in seen else None
                return self._failed(marked, f"on the H100's code path, {seen}", mistake)
        return self._passed("")


@cache
def verdict_on_op(op: str, kernels: str, file: Path, digest: str, settings: Settings) -> Verdict:
    """Several exercises share an op. The digest is an argument so that an edit makes the cached verdict lapse."""
    if not has_passed(file, settings.use_gpu):
        verdict = check_one(exercise(op), kernels, file, settings)
        if verdict.status != PASS:
            return with_name(verdict)
    return ExaminationOnAnH100(exercise(op), kernels, file, settings).verdict()


class SpeedExamination:
    def __init__(self, exercise: Exercise, kernels: str, file: Path, settings: Settings) -> None:
        self.exercise, self.kernels, self.file, self.settings = exercise, kernels, file, settings
        self.backend = open_backend(kernels)

    def verdict(self) -> Verdict:
        """A wrong kernel gets no verdict on its speed."""
        replies = self.predictions()
        if troubled := next((target for target, reply in replies.items() if reply.fault or reply.violation), None):
            return self._wrong(self.exercise.modules) or self._unpredicted(troubled, replies[troubled])
        standings = [Standing(target, **reply.evidence) for target, reply in replies.items()]
        called = [op for each in standings for op in each.called]
        return self._wrong(called) or self._incomplete(standings) or self._on_speed(standings)

    def predictions(self) -> dict[Target, Reply]:
        first, seconds = exercise(self.exercise.modules[0]), PATIENCE * self.settings.seconds
        with ExerciseChild(self.kernels, first, self.settings.memory_gb, AttemptsOnAnH100) as child:
            return {
                target: child.ask(AttemptsOnAnH100.predicted, target, self.kernels, self.file, seconds=seconds)
                for target in self.exercise.targets
            }

    def _wrong(self, ops: list[str]) -> Verdict | None:
        for op in (op for op in ops if op in self.backend.finished):
            file = self.backend.files[op]
            verdict = verdict_on_op(op, self.kernels, file, digest_of(file), self.settings)
            if verdict.status != PASS:
                seen = f"Speed counts only once {op} is right. {verdict.seen}"
                return replace(verdict, name=self.exercise.name, seen=seen, case=None, lead=None)
        return None

    def _unpredicted(self, target: Target, reply: Reply) -> Verdict:
        where = f"For the H100, {target.op} on '{target.case}'"
        if reply.violation:
            return self._failed(target, f"{where}: {reply.violation.seen}", Mistake(reply.violation.mistake))
        assert reply.fault
        verdict = self._failed(target, f"{where} has no predicted time: {reply.fault.seen}")
        return replace(verdict, traceback=reply.fault.traceback, stopped=reply.died)

    def _incomplete(self, standings: list[Standing]) -> Verdict | None:
        """No machine without a GPU can run a target's own case, so check that the case's work is at least started."""
        for each in standings:
            if unfinished := [op for op, backend in each.called.items() if backend not in (self.kernels, UNFUSED)]:
                return self._failed(each.target, f"{each.target.op} calls {unfinished[0]}, which is not finished")
            if each.us < LEAST_SHARE_OF_FLOOR * each.floor_us:
                seen = f"{each} But its floor is {each.floor_us:,.1f} µs, so it cannot be doing all the work"
                return self._failed(each.target, seen, Mistake("hard-coded shape"))
        return None

    def _on_speed(self, standings: list[Standing]) -> Verdict:
        if not (slow := [each for each in standings if any(each.misses())]):
            lines = ["Right, and fast enough for an H100.", *map(str, standings)]
            return Verdict(self.exercise.name, PASS, "\n".join(lines), str(self.file))
        op, case = slow[0].target[:2]
        folder = () if self.kernels == DEFAULT_FOLDER else ("--kernels", self.kernels)
        lines = ["Right, but too slow for an H100.", *map(str, standings)]
        if op not in self.backend.finished:
            lines.append(f"There is no {op}.py yet, so {op} ran as its parts.")
        lines.append(f"`{join(['hw', 'profile', op, '--case', case, *folder])}` shows what to change.")
        return Verdict(self.exercise.name, SLOW, "\n".join(lines), str(self._file_of(op)))

    def _failed(self, target: Target, seen: str, mistake: Mistake | None = None) -> Verdict:
        return Verdict.failure(self.exercise, self._file_of(target.op), seen, mistake)

    def _file_of(self, op: str) -> Path:
        return self.backend.files.get(op, self.file.with_stem(op))
