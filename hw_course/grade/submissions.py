"""The students in a folder of submissions."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

from hw_course.grade.listing import ARCHIVE, IGNORED, Listing, Refused, list_files, readable, some
from hw_course.grade.names import Upload, uploads_among
from hw_course.grade.work import Work, find_work
from hw_kernels.errors import UserError

WANTED = "a folder or a zip for each student"
COPY_NUMBER = re.compile(r"(-\d+| ?\(\d+\))+(?=\.|$)")  # Canvas renames a second gelu.py to gelu-1.py


@dataclass(frozen=True)
class Submission:
    name: str
    path: Path  # the student's folder or zip; or else the folder that has their uploads
    uploads: dict[str, str] = field(default_factory=dict)  # a name in that folder -> the student's own name for it
    flags: Sequence[str] = ()

    def listing(self) -> Listing:
        listing = {} if self.uploads else list_files(self.path)
        for entry, file in self.uploads.items():
            if is_packed(path := self.path / entry):
                listing |= {file / inner: opener for inner, opener in list_files(path).items()}
            else:
                listing[PurePosixPath(file)] = partial(path.open, "rb")
        return listing

    def work(self, exercises: Collection[str]) -> Work:
        try:
            return find_work(self.listing(), exercises)
        except Refused:
            raise
        except OSError as error:
            raise Refused(f"it cannot be read: {error.strerror or error}") from error
        except Exception as error:  # each compression method raises its own kind of error
            raise Refused(f"the zip is damaged or locked ({error})") from error


def is_packed(path: Path) -> bool:
    return path.is_dir() or bool(ARCHIVE.search(path.name))


def from_uploads(folder: Path, uploads: dict[str, Upload]) -> Submission:
    """One student's uploads. If two downloads were unpacked into one folder, a file replaces its earlier versions."""
    entries = sorted(uploads, key=lambda entry: uploads[entry].number)
    versions = {entry: COPY_NUMBER.sub("", upload.file).casefold() for entry, upload in uploads.items()}
    latest = {versions[entry]: uploads[entry].number for entry in entries}
    kept = {entry: uploads[entry].file for entry in entries if uploads[entry].number == latest[versions[entry]]}
    last = uploads[entries[-1]]
    flags = ["handed in late"] if last.late else []
    if replaced := uploads.keys() - kept.keys():
        flags.append(f"a later upload was marked, and not {some(replaced)}")
    return Submission(readable(str(last.student)), folder.absolute(), kept, flags)


def find_submissions(folder: Path, but: Path) -> tuple[list[Submission], list[str]]:
    """The students, by their ids or else their folders and archives, and notes on other files. `but` is left out."""
    try:
        entries = sorted(
            path for path in folder.iterdir() if not IGNORED.fullmatch(path.name) and path.resolve() != but
        )
    except OSError as error:
        raise UserError(f"{folder}: {error.strerror}; name a folder that has {WANTED}") from error
    uploads, by_student = uploads_among(path.name for path in entries), defaultdict[str, dict[str, Upload]](dict)
    for entry, upload in uploads.items():
        by_student[upload.student.key][entry] = upload
    found = {each.name: each for each in (from_uploads(folder, own) for own in by_student.values())}

    others = [path for path in entries if path.name not in uploads]
    short = {
        path: readable(path.name if path.is_dir() else ARCHIVE.sub("", path.name)) for path in filter(is_packed, others)
    }
    if not (short or found):
        raise UserError(f"{folder} has no submissions; it needs {WANTED}")
    uses = Counter(short.values())
    for path, name in short.items():
        name = name if uses[name] == 1 else readable(path.name)
        while name in found:
            name += " (again)"
        found[name] = Submission(name, path.absolute())

    notes = []
    if loose := [readable(path.name) for path in others if path not in short]:
        notes.append(f"These files were skipped, because they are neither folders nor zips: {', '.join(loose)}.")
    if len(found) == 1 and not uploads:
        notes.append(f"There is only one submission. If {some(found)} holds the class, unpack it and name that folder.")
    return sorted(found.values(), key=lambda each: unicodedata.normalize("NFD", each.name).casefold()), notes
