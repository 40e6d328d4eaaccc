"""Write the feedback, the gradebook and the leaderboard, without losing the instructor's edits to them."""

import hashlib
import os
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path

from hw_course.grade.feedback import feedback
from hw_course.grade.gradebook import StudentRow, gradebook_csv
from hw_course.grade.instructor import InstructorPoints, place, read_lines
from hw_course.grade.leaderboard import leaderboard_html
from hw_course.grade.listing import some
from hw_course.grade.syllabus import Syllabus
from hw_course.grade.uploadable import uploadable
from hw_kernels.errors import UserError

GRADEBOOK, LEADERBOARD, FEEDBACK = "gradebook.csv", "leaderboard.html", "feedback"


def publish(rows: Sequence[StudentRow], syllabus: Syllabus, out: Path) -> list[str]:
    """Returns notes on the instructor's points, and on each file that had been edited."""
    receipts, gradebook = Receipts(out / "records" / ".written"), out / GRADEBOOK
    feedback_files = {out / FEEDBACK / f"{row.name}.txt": row for row in rows}
    try:
        for folder in (out / FEEDBACK, receipts.folder):
            folder.mkdir(exist_ok=True)
        (out / LEADERBOARD).write_text(leaderboard_html(rows, syllabus), encoding="utf-8")
        points, notes = carry_over(gradebook, [row.name for row in rows])
        # Without the byte order mark, Excel misreads accents.
        content = gradebook_csv(rows, syllabus, points.given, points.unplaced).encode("utf-8-sig")
        kept = [receipts.write(gradebook, content)]
        for site, (text, left_out) in uploadable(rows, syllabus, points).items():
            kept.append(receipts.write(file := out / f"{site.lower()}.csv", text.encode()))
            notes.append(f"To give these points in {site}, import {file}.")
            if left_out:
                notes.append(f"{file} leaves out {some(left_out)}, whose points are not final or are not a number.")
        kept += [receipts.write(file, feedback(row, syllabus).encode()) for file, row in feedback_files.items()]
        for file in set((out / FEEDBACK).glob("*.txt")) - feedback_files.keys():
            if receipts.was_written(file, file.read_bytes()):
                file.unlink()
    except OSError as error:
        where = error.filename2 or error.filename or out
        raise UserError(f"cannot write {where}: {error.strerror}; the marks are kept, so run again") from error
    return notes + [f"The file that you edited is kept as {file}." for file in kept if file]


def carry_over(gradebook: Path, names: Sequence[str]) -> tuple[InstructorPoints, list[str]]:
    """The points in the earlier gradebook, and a note on any that no student of this run gets."""
    copies = [file for file in gradebook.parent.glob(f"{gradebook.stem}.*") if file != gradebook]
    notes = [f"Instructor points are read from {gradebook} only, and not from {file}." for file in sorted(copies)]
    try:
        points = place(read_lines(gradebook.read_bytes()) if gradebook.exists() else [], names)
    except UserError as error:
        notes.append(f"No instructor points were carried over from {gradebook}, because {error}.")
        return InstructorPoints(in_doubt=set(names)), notes
    for problem in dict.fromkeys(line.problem for line in points.unplaced):
        whose = ", ".join(dict.fromkeys(f"'{line.name}'" for line in points.unplaced if line.problem == problem))
        notes.append(
            f"The instructor points of {whose} were given to no student in this run, because {problem}. "
            f"They stay in {gradebook}, on lines of their own."
        )
    return points, notes


@dataclass(frozen=True)
class Receipts:
    """A hash of what was last written to each file, which shows whether someone has edited the file since."""

    folder: Path

    def was_written(self, file: Path, content: bytes) -> bool:
        receipt = self.folder / file.name
        return receipt.exists() and receipt.read_bytes() == hashlib.sha256(content).digest()

    def write(self, file: Path, content: bytes) -> Path | None:
        """An edited file is left alone if our content has not changed. Otherwise it is renamed, and returned."""
        kept, is_edited = None, file.exists() and not self.was_written(file, file.read_bytes())
        if is_edited and self.was_written(file, content):
            return None
        (unfinished := file.with_name(f".{os.getpid()}.part")).write_bytes(content)  # a full disk must spoil no file
        if is_edited:
            names = (file.with_stem(f"{file.stem} (edited {number})") for number in count(1))
            kept = file.rename(next(name for name in names if not name.exists()))
        unfinished.replace(file)
        (self.folder / file.name).write_bytes(hashlib.sha256(content).digest())
        return kept
