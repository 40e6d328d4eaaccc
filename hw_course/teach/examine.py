"""The examination of a first step. It needs neither PyTorch nor Triton, so it runs on every operating system."""

import json
from functools import partial
from pathlib import Path
from typing import Any

from hw_course.check.exercise import Exercise
from hw_course.check.mistakes import likely_mistake
from hw_course.check.settings import Settings
from hw_course.check.verdict import LOAD_ERROR, PASS, Verdict
from hw_course.harness.child import Child, Encoding
from hw_course.teach.attempt import attempt, load, to_json
from hw_course.teach.result import StepResult, agree
from hw_kernels.errors import UserError
from hw_kernels.files import run_file

SHOWN = 12  # elements of a list


class StepExamination:
    def __init__(self, exercise: Exercise, file: Path, settings: Settings) -> None:
        self.exercise, self.name, self.step, self.file = exercise, exercise.name, exercise.step_cases, file
        self.full_path = file.parent.resolve() / file.name
        self.shown_case = next(iter(self.step.cases))  # the case that failed, or else the first
        self.seconds = settings.seconds / 10  # a loop that never ends may be filling a list
        self.memory = int(settings.memory_gb * 2**30)

    def verdict(self) -> Verdict:
        setup, encoding = partial(load, self.full_path, self.memory), Encoding(to_json, json.loads)
        with Child(setup, encoding=encoding, needs_torch=False) as child:
            try:
                child.start(self.seconds)
            except UserError as error:
                trace = str(error.__cause__) if error.__cause__ else None
                return Verdict(self.name, LOAD_ERROR, str(error), str(self.file), traceback=trace)
            for case, given in self.step.cases.items():
                if not (result := StepResult(self.step, given, **self._reply(child, case))).right:
                    self.shown_case = case
                    return self._failed(case, result)
        return Verdict(self.name, PASS, f"{len(self.step.cases)} cases.", str(self.file))

    def run_here(self) -> None:
        print(f"Running the case {self.shown_case!r} here.", flush=True)
        attempt(run_file(self.file), self.full_path, self.shown_case)

    def _reply(self, child: Child, case: str) -> dict[str, Any]:
        try:
            return child.call(attempt, self.full_path, case, seconds=self.seconds)
        except UserError as error:
            return {"error": str(error)}

    def _failed(self, case: str, result: StepResult) -> Verdict:
        mistake = likely_mistake(self.step.mistakes, result)
        verdict = Verdict.failure(self.exercise, self.file, f"Case {case!r}: {symptom(result)}", mistake)
        given = ", ".join(f"{name}={shown(value)}" for name, value in result.given.items())
        got = "no result" if result.error else shown(result.got)
        verdict.details = [f"given   {given}", f"wanted  {shown(result.wanted)}", f"got     {got}"]
        verdict.case, verdict.traceback = repr(case), result.traceback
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
