"""Write the feedback, the gradebook and the leaderboard, without losing the instructor's edits to them."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hw_course.grade.feedback import feedback
from hw_course.grade.gradebook import StudentRow, gradebook_csv, instructors_points
from hw_course.grade.leaderboard import leaderboard_html
from hw_course.grade.syllabus import Syllabus
from hw_kernels.errors import UserError

GRADEBOOK, LEADERBOARD, FEEDBACK = "gradebook.csv", "leaderboard.html", "feedback"


def publish(rows: Sequence[StudentRow], syllabus: Syllabus, out: Path) -> list[str]:
    """Returns a note for each file that had been edited."""
    receipts, gradebook = Receipts(out / "records" / ".written"), out / GRADEBOOK
    feedback_files = {out / FEEDBACK / f"{row.name}.txt": row for row in rows}
    try:
        for folder in (out / FEEDBACK, receipts.folder):
            folder.mkdir(exist_ok=True)
        (out / LEADERBOARD).write_text(leaderboard_html(rows, syllabus), encoding="utf-8")
        given = instructors_points(gradebook.read_text("utf-8-sig", errors="replace")) if gradebook.exists() else {}
        # Without the byte order mark, Excel misreads accents.
        kept = [receipts.write(gradebook, gradebook_csv(rows, syllabus, given).encode("utf-8-sig"))]
        kept += [receipts.write(file, feedback(row, syllabus).encode()) for file, row in feedback_files.items()]
        for file in set((out / FEEDBACK).glob("*.txt")) - feedback_files.keys():
            if receipts.was_written(file, file.read_bytes()):
                file.unlink()
    except OSError as error:
        raise UserError(f"cannot write {error.filename}: {error.strerror}; the marks are kept, so run again") from error
    return [f"The file that you edited is kept as {file}." for file in kept if file]


@dataclass(frozen=True)
class Receipts:
    """A hash of what was last written to each file, which shows whether someone has edited the file since."""

    folder: Path

    def was_written(self, file: Path, content: bytes) -> bool:
        receipt = self.folder / file.name
        return receipt.exists() and receipt.read_bytes() == hashlib.sha256(content).digest()

    def write(self, file: Path, content: bytes) -> Path | None:
        """An edited file is left alone if our content has not changed. Otherwise it is renamed, and returned."""
        kept = None
        if file.exists() and not self.was_written(file, file.read_bytes()):
            if self.was_written(file, content):
                return None
            names = (file.with_stem(f"{file.stem} (edited {number})") for number in count(1))
            kept = file.rename(next(name for name in names if not name.exists()))
        file.write_bytes(content)
        (self.folder / file.name).write_bytes(hashlib.sha256(content).digest())
        return kept
