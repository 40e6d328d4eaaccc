"""The examination of a first step, or of a policy. It needs neither PyTorch nor Triton, so it runs on any system."""

import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from hw_course.check.exercise import Exercise
from hw_course.check.mistakes import Mistake, likely_mistake
from hw_course.check.settings import Settings
from hw_course.check.verdict import LOAD_ERROR, PASS, Verdict
from hw_course.harness.child import Child, Encoding
from hw_course.teach import policies
from hw_course.teach.attempt import attempt, load, to_json
from hw_course.teach.result import StepResult, agree
from hw_kernels.errors import UserError
from hw_kernels.files import run_file
from hw_llm_decode.serving.policies import load_policy

SHOWN = 12  # elements of a list, or lines of a log


class PlainExamination(ABC):
    """Loads the file in a child process, and runs its cases in order until one fails."""

    loader: Callable[[Path], Any]  # gives the student's function or class
    attempt: Callable[[Any, Path, str], dict[str, Any]]  # runs that code on one case, in the child

    def __init__(self, exercise: Exercise, file: Path, settings: Settings) -> None:
        self.exercise, self.name, self.file = exercise, exercise.name, file
        self.full_path = file.parent.resolve() / file.name
        self.shown_case = self.cases[0]  # the case that failed, or else the first
        self.seconds = settings.seconds / 10  # a loop that never ends may be filling a list
        self.memory = int(settings.memory_gb * 2**30)

    @property
    @abstractmethod
    def cases(self) -> list[str]: ...

    @abstractmethod
    def failure(self, case: str, reply: dict[str, Any]) -> Verdict | None: ...

    def verdict(self) -> Verdict:
        setup, encoding = partial(load, self.loader, self.full_path, self.memory), Encoding(to_json, json.loads)
        with Child(setup, encoding=encoding, needs_torch=False) as child:
            try:
                child.start(self.seconds)
            except UserError as error:
                trace = str(error.__cause__) if error.__cause__ else None
                return Verdict(self.name, LOAD_ERROR, str(error), str(self.file), traceback=trace)
            for case in self.cases:
                if verdict := self.failure(case, self._reply(child, case)):
                    self.shown_case, verdict.case = case, repr(case)
                    return verdict
        return Verdict(self.name, PASS, f"{len(self.cases)} cases.", str(self.file))

    def run_here(self) -> None:
        print(f"Running the case {self.shown_case!r} here.", flush=True)
        self.attempt(self.loader(self.full_path), self.full_path, self.shown_case)

    def _reply(self, child: Child, case: str) -> dict[str, Any]:
        try:
            return child.call(self.attempt, self.full_path, case, seconds=self.seconds)
        except UserError as error:
            return {"error": str(error)}


class PolicyExamination(PlainExamination):
    loader, attempt = staticmethod(load_policy), staticmethod(policies.attempt)

    @property
    def cases(self) -> list[str]:
        return list(policies.CASES[self.name])

    def failure(self, case: str, reply: dict[str, Any]) -> Verdict | None:
        if "error" not in reply:
            return None
        mistake = Mistake(reply["mistake"]) if reply.get("mistake") in self.exercise.all_advice else None
        verdict = Verdict.failure(self.exercise, self.file, f"Case {case!r}: {reply['error']}", mistake)
        verdict.details, verdict.traceback = reply.get("log", [])[-SHOWN:], reply.get("traceback")
        return verdict


class StepExamination(PlainExamination):
    loader, attempt = staticmethod(run_file), staticmethod(attempt)

    @property
    def cases(self) -> list[str]:
        return list(self.exercise.step_cases.cases)

    def failure(self, case: str, reply: dict[str, Any]) -> Verdict | None:
        step = self.exercise.step_cases
        if (result := StepResult(step, step.cases[case], **reply)).right:
            return None
        mistake = likely_mistake(step.mistakes, result)
        verdict = Verdict.failure(self.exercise, self.file, f"Case {case!r}: {symptom(result)}", mistake)
        given = ", ".join(f"{name}={shown(value)}" for name, value in result.given.items())
        got = "no result" if result.error else shown(result.got)
        verdict.details = [f"given   {given}", f"wanted  {shown(result.wanted)}", f"got     {got}"]
        verdict.traceback = result.traceback
        return verdict


def symptom(result: StepResult) -> str:
    got, wanted = result.got, result.wanted
    if result.error:
        return result.error
    if extra := result.extra_programs:
        return f"The result is right, but the grid is {result.programs}, not {result.programs - extra}"
    if not (isinstance(got, list) and isinstance(wanted, list) and len(got) == len(wanted)):
        return f"The function gave {shown(got)}, not {shown(wanted)}"
    if unwritten := result.unwritten:
        return f"Nothing was written at offset{'s' if len(unwritten) > 1 else ''} {shown(unwritten)[1:-1]}"
    first = next(i for i in range(len(wanted)) if not agree(got[i], wanted[i]))
    digits = 12 if shown(got[first]) == shown(wanted[first]) else 5
    return f"Element {first} is {shown(got[first], digits)}, not {shown(wanted[first], digits)}"


def shown(value: Any, digits: int = 5) -> str:
    if isinstance(value, list):
        rest = [f"and {len(value) - SHOWN} more"] if len(value) > SHOWN else []
        return f"[{', '.join([*map(shown, value[:SHOWN]), *rest])}]"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return value.__name__ if callable(value) else repr(value)
