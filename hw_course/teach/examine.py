"""The examination of a first step. Its code runs in a plain child process, which every operating system can start."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import Any

import hw_course
import hw_kernels
from hw_course.check.settings import Settings
from hw_course.check.verdict import FAIL, LOAD_ERROR, PASS, Verdict
from hw_course.teach.attempt import attempt
from hw_course.teach.cases import STEPS
from hw_course.teach.suspects import SUSPECTS, Outcome, agree
from hw_kernels.files import run_file

GRACE_SECONDS = 5  # for Python to start, and for the process to say which line it was on
SHOWN = 12  # elements of a list


class StepExamination:
    def __init__(self, name: str, file: Path, settings: Settings) -> None:
        self.name, self.file, self.cases = name, file, list(STEPS[name].cases)
        self.seconds = settings.seconds / 10  # a loop that never ends may be filling a list
        self.memory = int(settings.memory_gb * 2**30)

    def verdict(self) -> Verdict:
        loaded, *replies = self._replies()
        if loaded:
            return Verdict(self.name, LOAD_ERROR, loaded["error"], str(self.file), traceback=loaded.get("traceback"))
        for case, reply in zip(self.cases, replies, strict=False):
            if not (outcome := Outcome(self.name, case, **reply)).right:
                return self._failed(outcome)
        return Verdict(self.name, PASS, f"{len(self.cases)} cases.", str(self.file))

    def run_here(self, verdict: Verdict) -> None:
        """The case that failed, or else the first, in this process."""
        case = next((case for case in self.cases if repr(case) == verdict.case), self.cases[0])
        print(f"Running the case {case!r} here.", flush=True)
        attempt(run_file(self.file), self.file.parent.resolve() / self.file.name, case)

    def _replies(self) -> list[dict[str, Any]]:
        """One for loading the file and one for each case, as far as it got; then why it got no further."""
        file = self.file.parent.resolve() / self.file.name
        command = [
            sys.executable,
            "-P",
            "-m",
            "hw_course.teach.attempt",
            str(file),
            str(self.seconds),
            str(self.memory),
        ]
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

    def _failed(self, outcome: Outcome) -> Verdict:
        message = f"Case {outcome.case!r}: {symptom(outcome)}."
        suspect = next((each for each in SUSPECTS[self.name] if each.shows(outcome)), None)
        if suspect:
            message += f"\nLikely mistake: {suspect.mistake}. {suspect.advice}"
        given = ", ".join(f"{name}={shown(value)}" for name, value in outcome.given.items())
        got = "no result" if outcome.error else shown(outcome.got)
        details = [f"given   {given}", f"wanted  {shown(outcome.wanted)}", f"got     {got}"]
        mistake = suspect.mistake if suspect else None
        return Verdict(
            self.name, FAIL, message, str(self.file), mistake, repr(outcome.case), details, outcome.traceback
        )


def symptom(outcome: Outcome) -> str:
    got, wanted = outcome.got, outcome.wanted
    if outcome.error:
        return outcome.error.replace("DeviceError: ", "")
    if extra := outcome.extra_programs:
        return f"The result is right, but the grid is {outcome.programs}, not {outcome.programs - extra}"
    if not (isinstance(got, list) and isinstance(wanted, list) and len(got) == len(wanted)):
        return f"It gave {shown(got)}, not {shown(wanted)}"
    if unwritten := outcome.unwritten:
        return f"Nothing was written at offset{'s' * (len(unwritten) > 1)} {shown(unwritten)[1:-1]}"
    first = next(i for i in range(len(wanted)) if not agree(got[i], wanted[i]))
    digits = 12 if shown(got[first]) == shown(wanted[first]) else 5
    return f"Element {first} is {shown(got[first], digits)}, not {shown(wanted[first], digits)}"


def shown(value: Any, digits: int = 5) -> str:
    if isinstance(value, list):
        rest = [f"and {len(value) - SHOWN} more"] * (len(value) > SHOWN)
        return f"[{', '.join([*map(shown, value[:SHOWN]), *rest])}]"
    if isinstance(value, float):
        return f"{value:.{digits}g}"
    return value.__name__ if callable(value) else repr(value)
