"""What the checker says of one exercise."""

import hashlib
import json
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

PASS, TODO, FAIL, LOAD_ERROR, UNAVAILABLE = "PASS", "TODO", "FAIL", "LOAD ERROR", "UNAVAILABLE"
EXIT_CODES = {FAIL: 1, LOAD_ERROR: 1, TODO: 2, UNAVAILABLE: 3}  # the first that occurs decides


@dataclass
class Verdict:
    name: str
    status: str
    message: str  # what was seen, and then the likely mistake if the symptom shows one
    file: str | None = None
    mistake: str | None = None  # a key of `mistakes.MISTAKES`
    case: str | None = None  # the smallest case that fails
    details: list[str] = field(default_factory=list)
    traceback: str | None = None


def exit_code(verdicts: Iterable[Verdict]) -> int:
    statuses = {verdict.status for verdict in verdicts}
    return next((code for status, code in EXIT_CODES.items() if status in statuses), 0)


def _note_for(file: Path) -> Path:
    return file.parent / ".verdicts" / f"{file.stem}.json"


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest()


def remember(verdict: Verdict, file: Path) -> None:
    """Keep the status beside the file, so that the list of exercises can show progress without running anything."""
    with suppress(OSError):  # a folder that cannot be written to can still be checked
        _note_for(file).parent.mkdir(exist_ok=True)
        _note_for(file).write_text(json.dumps({_digest(file): verdict.status}))


def remembered(file: Path) -> str | None:
    """The status of the file's last check, unless it has changed since."""
    with suppress(OSError, ValueError, KeyError):
        return str(json.loads(_note_for(file).read_text())[_digest(file)])
    return None
