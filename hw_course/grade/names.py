"""Who handed a file in, according to the name that Canvas or Moodle gave it.

A file's name changes when a student hands in again, but the student's id does not. So the reports call a student
"doejane (Canvas 1234)", and a student is recognised by the part in brackets.
"""

import re
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from hw_course.grade.listing import ARCHIVE

FILE_NAMES = {
    "Moodle": re.compile(r"(?P<name>.+)_(?P<id>\d+)_assignsubmission_[a-z]+_?(?P<file>.*)"),
    "anonymous": re.compile(r"(?P<late>LATE_)?(?P<name>anon)_(?P<id>[^\W_]{5})_(?P<number>\d+)_(?P<file>.+)"),
    "Canvas": re.compile(
        r"(?P<name>.+?)(?P<late>_LATE|_late)?_(?!20\d\d_\d\d?_)(?P<id>\d+)_"  # a date is not an id
        r"((?P<number>\d+)_|(?=(text|link)\.html$))(?P<file>.+)"
    ),
}
IN_REPORTS = re.compile(rf"(?P<name>.+) \((?P<site>{'|'.join(FILE_NAMES)}) (?P<id>\w+)\)")


class Student(NamedTuple):
    name: str
    site: str = ""  # empty if the student is known only by the name of a folder or a zip
    id: str = ""

    def __str__(self) -> str:
        return f"{self.name} ({self.site} {self.id})" if self.site else self.name

    @property
    def key(self) -> str:
        return f"{self.site}/{self.id}" if self.site else self.name


class Upload(NamedTuple):
    student: Student
    file: str  # the name that the student gave it
    number: int  # Canvas gives a higher number to a later file
    late: bool


def student_called(name: str) -> Student:
    """The student who has this name in the reports."""
    return Student(*found.groups()) if (found := IN_REPORTS.fullmatch(name)) else Student(name)


def upload_called(name: str) -> Upload | None:
    for site, pattern in FILE_NAMES.items():
        if not IN_REPORTS.fullmatch(name) and (found := pattern.fullmatch(name)):
            student, parts = Student(found["name"], site, found["id"]), found.groupdict()
            return Upload(student, parts["file"], int(parts.get("number") or 0), bool(parts.get("late")))
    return None


def uploads_among(names: Iterable[str]) -> dict[str, Upload]:
    """Names such as hw_1_2_ada and hw_1_2_bo only look like Canvas's, which never gives two zips the same number."""
    uploads = {name: upload for name in names if (upload := upload_called(name))}
    owners = defaultdict(set)
    for each in uploads.values():
        if each.number and "." not in ARCHIVE.sub("", each.file):
            owners[each.student.id, each.number].add((each.student.name, ARCHIVE.sub("", each.file)))
    return {name: each for name, each in uploads.items() if len(owners[each.student.id, each.number]) < 2}


def students_called(names: Iterable[str]) -> dict[str, Student]:
    """The students in an earlier run's files. A student may be named there as Canvas or Moodle named their upload."""
    students = {name: student_called(name) for name in names}
    return students | {name: upload.student for name, upload in uploads_among(students).items()}
