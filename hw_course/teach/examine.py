"""The examination of a first step. Its code runs in a plain child process, which every operating system can start."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import hw_course
import hw_kernels
from hw_course.check.exercise import Exercise
from hw_course.check.mistakes import likely_mistake
from hw_course.check.settings import Settings
from hw_course.check.verdict import LOAD_ERROR, PASS, Verdict
from hw_course.teach.attempt import attempt
from hw_course.teach.result import StepResult, agree
from hw_kernels.files import run_file

GRACE_SECONDS = 5  # for Python to start, and for the process to say which line it was on
SHOWN = 12  # elements of a list


class StepExamination:
    def __init__(self, exercise: Exercise, file: Path, settings: Settings) -> None:
        self.exercise, self.name, self.step, self.file = exercise, exercise.name, exercise.step_cases, file
        self.shown_case = next(iter(self.step.cases))  # the case that failed, or else the first
        self.seconds = settings.seconds / 10  # a loop that never ends may be filling a list
        self.memory = int(settings.memory_gb * 2**30)

    def verdict(self) -> Verdict:
        loaded, *replies = self._replies()
        if loaded:
            return Verdict(self.name, LOAD_ERROR, loaded["error"], str(self.file), traceback=loaded.get("traceback"))
        for (case, given), reply in zip(self.step.cases.items(), replies, strict=False):
            if not (result := StepResult(self.step, given, **reply)).right:
                self.shown_case = case
                return self._failed(case, result)
        return Verdict(self.name, PASS, f"{len(self.step.cases)} cases.", str(self.file))

    def run_here(self) -> None:
        print(f"Running the case {self.shown_case!r} here.", flush=True)
        attempt(run_file(self.file), self.file.parent.resolve() / self.file.name, self.shown_case)

    def _replies(self) -> list[dict[str, Any]]:
        """One for loading the file and one for each case, as far as it got; then why it got no further."""
        file = self.file.parent.resolve() / self.file.name
        command = [sys.executable, "-P", "-m", attempt.__module__, str(file), str(self.seconds), str(self.memory)]
        roots = [str(Path(package.__path__[0]).parent) for package in (hw_course, hw_kernels)]
        path = os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))
        try:
            done = subprocess.run(
                command,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                env=os.environ | {"PYTHONPATH": path, "PYTHONUTF8": "1"},
                timeout=self.seconds + GRACE_SECONDS,
            )
            output, end = done.stdout, f"It crashed Python (exit code {done.returncode})"
        except subprocess.TimeoutExpired as late:
            output, end = late.stdout or b"", f"It was still running after {self.seconds:g} s, and was stopped"
        return [*(json.loads(line) for line in output.split(b"\n")[:-1]), {"error": end}]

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
        return f"It gave {shown(got)}, not {shown(wanted)}"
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
