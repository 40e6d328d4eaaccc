"""The checker's result for one exercise, and how that result is remembered."""

import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from hw_course.check.exercise import Exercise
from hw_course.check.mistakes import Mistake

if TYPE_CHECKING:
    from hw_course.check.attempt import Question

PASS, TODO, FAIL, LOAD_ERROR, UNAVAILABLE = "PASS", "TODO", "FAIL", "LOAD ERROR", "UNAVAILABLE"
SLOW = "SLOW"  # the kernels are right, but they miss a target of the speed track
EXIT_CODES = {FAIL: 1, LOAD_ERROR: 1, TODO: 2, SLOW: 2, UNAVAILABLE: 3}  # the first that occurs decides
RULES = 2  # raise this when the checker gets stricter, so that older verdicts no longer count
# Several slips have the symptoms of these mistakes. The name is withdrawn if the search finds a slip of another kind.
UNSURE = {
    "row wider than BLOCK",
    "first tile only",
    "no program offset",
    "constant output",
    "contiguity assumed",
    "race",
}


class Lead(NamedTuple):
    """What the search for the wrong line starts from."""

    kernels: str
    source: bytes  # the file as it was checked
    quick: list["Question"]  # the case that failed, and then the others that are traced for clues
    others: list["Question"]  # an edit must pass these too
    fault: str | None  # the kind of the fault, if there was one
    memory_gb: float

    @property
    def questions(self) -> list["Question"]:
        return [*self.quick, *self.others]


@dataclass
class Verdict:
    name: str
    status: str
    seen: str
    file: str | None = None
    mistake: str | None = None  # the likely mistake's name, if the symptom shows one
    advice: str | None = None  # advice on that mistake
    case: str | None = None  # the smallest case that fails
    details: list[str] = field(default_factory=list)
    traceback: str | None = None
    stopped: bool = False  # the student's code crashed, hung or took too much memory
    line: int | None = None  # the wrong line of `file`, if it is known
    finding: str = ""  # that line and its kind of slip, the pattern of the wrong results, or a wrongly named file
    edit: str = ""  # the change that makes every case pass. Only the last hint shows it.
    lead: Lead | None = field(default=None, compare=False, repr=False)

    @classmethod
    def failure(cls, exercise: Exercise, file: Path, seen: str, mistake: Mistake | None) -> Self:
        name, advice = (mistake.name, exercise.advice_on(mistake)) if mistake else (None, None)
        return cls(exercise.name, FAIL, f"{seen.rstrip('.')}.", str(file), name, advice)

    @property
    def awaits_name(self) -> bool:
        """Whether the search may still give this verdict a likely mistake, or withdraw it."""
        return self.lead is not None and self.mistake in (None, *UNSURE)

    @property
    def likely_mistake(self) -> str:
        return f"Likely mistake: {self.advice}" if self.advice else ""

    @property
    def message(self) -> str:
        return "\n".join(filter(None, [self.seen, self.likely_mistake, self.finding]))

    def as_json(self) -> dict[str, Any]:
        keys = "name", "status", "message", "file", "line", "mistake", "case", "details", "traceback"
        return {key: getattr(self, key) for key in keys}


def exit_code(verdicts: Iterable[Verdict]) -> int:
    statuses = {verdict.status for verdict in verdicts}
    return next((code for status, code in EXIT_CODES.items() if status in statuses), 0)


def _note_for(file: Path, name: str) -> Path:
    return file.parent / ".verdicts" / f"{name}.json"


def remember(verdict: Verdict, file: Path, digest: str, on_gpu: bool) -> None:
    """Keep the status beside the file, so that the list of exercises can show progress without running anything.

    `digest` is from before the check, so an edit that was saved during the check is not covered by its verdict.
    """
    note = {"rules": RULES, "digest": digest, "status": verdict.status, "on_gpu": on_gpu}
    with suppress(OSError):  # a folder that cannot be written to can still be checked
        _note_for(file, verdict.name).parent.mkdir(exist_ok=True)
        _note_for(file, verdict.name).write_text(json.dumps(note))


def remembered(file: Path, exercise: Exercise | None = None) -> str | None:
    """The status at the last check, unless a file has changed since. The exercise is by default the file's own."""
    return _current_note(file, exercise).get("status")


def has_passed(file: Path, on_gpu: bool) -> bool:
    """A GPU runs more cases, so on a GPU a pass from a CPU does not count."""
    note = _current_note(file)
    return note.get("status") == PASS and bool(note.get("on_gpu") or not on_gpu)


def _current_note(file: Path, exercise: Exercise | None = None) -> dict[str, Any]:
    exercise = exercise or Exercise(file.stem, file.parent)
    with suppress(OSError, ValueError, KeyError, TypeError):
        note = json.loads(_note_for(file, exercise.name).read_text())
        if (note["rules"], note["digest"]) == (RULES, exercise.digest(file)):
            return dict(note)
    return {}
