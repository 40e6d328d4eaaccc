"""The students in a folder of submissions."""

import unicodedata
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

from hw_course.grade.listing import ARCHIVE, IGNORED, Refused, list_files, readable, some
from hw_course.grade.work import Work, find_work
from hw_kernels.errors import UserError

WANTED = "a folder or a zip for each student"


@dataclass(frozen=True)
class Submission:
    name: str
    path: Path

    def work(self, exercises: Collection[str]) -> Work:
        try:
            return find_work(list_files(self.path), exercises)
        except Refused:
            raise
        except OSError as error:
            raise Refused(f"it cannot be read: {error.strerror or error}") from error
        except Exception as error:  # each compression method raises its own kind of error
            raise Refused(f"the zip is damaged or locked ({error})") from error


def find_submissions(folder: Path, but: Path) -> tuple[list[Submission], list[str]]:
    """The students, named after their folders and archives, and notes on the other files. `but` is left out."""
    try:
        entries = sorted(
            path for path in folder.iterdir() if not IGNORED.fullmatch(path.name) and path.resolve() != but
        )
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}; name a folder that has {WANTED}") from error
    short = {
        path: readable(path.name if path.is_dir() else ARCHIVE.sub("", path.name))
        for path in entries
        if path.is_dir() or ARCHIVE.search(path.name)
    }
    if not short:
        raise UserError(f"{folder} has no submissions; it needs {WANTED}")

    uses, found = Counter(short.values()), dict[str, Submission]()
    for path, name in short.items():
        name = name if uses[name] == 1 else readable(path.name)
        while name in found:
            name += " (again)"
        found[name] = Submission(name, path.absolute())

    notes = []
    if loose := [readable(path.name) for path in entries if path not in short]:
        notes.append(f"These files were skipped, because they are neither folders nor zips: {', '.join(loose)}.")
    if len(found) == 1:
        notes.append(f"There is only one submission. If {some(found)} holds the class, unpack it and name that folder.")
    return sorted(found.values(), key=lambda each: unicodedata.normalize("NFD", each.name).casefold()), notes
