"""Write the feedback, the gradebook and the leaderboard."""

import hashlib
from collections.abc import Sequence
from itertools import count
from pathlib import Path

from hw_course.grade.feedback import feedback
from hw_course.grade.gradebook import Row, gradebook_csv
from hw_course.grade.leaderboard import leaderboard_html
from hw_course.grade.syllabus import Syllabus
from hw_kernels.errors import UserError

GRADEBOOK, LEADERBOARD, FEEDBACK = "gradebook.csv", "leaderboard.html", "feedback"


def publish(rows: Sequence[Row], syllabus: Syllabus, out: Path) -> list[str]:
    """Returns a note for each file that had been edited."""
    try:
        (out / FEEDBACK).mkdir(exist_ok=True)
        (out / LEADERBOARD).write_text(leaderboard_html(rows, syllabus), encoding="utf-8")
        # Without the byte order mark, Excel misreads accents.
        kept = [write(out / GRADEBOOK, gradebook_csv(rows, syllabus).encode("utf-8-sig"), out)]
        kept += [write(out / FEEDBACK / f"{row.name}.txt", feedback(row, syllabus).encode(), out) for row in rows]
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}; the marks are kept, so run again") from error
    return [f"Your edits are kept in {file}." for file in kept if file]


def write(file: Path, content: bytes, out: Path) -> Path | None:
    """Instructors add points and comments to these files. One that we did not write is moved aside, and returned."""

    def receipt(written: bytes) -> Path:
        return out / "records" / ".written" / hashlib.sha256(written).hexdigest()[:32]

    kept = None
    if file.exists() and not receipt(file.read_bytes()).exists():
        names = (file.with_stem(f"{file.stem} (edited {number})") for number in count(1))
        kept = file.rename(next(name for name in names if not name.exists()))
    receipt(content).parent.mkdir(exist_ok=True)
    receipt(content).touch()
    file.write_bytes(content)
    return kept
