"""The result of marking one student. A record is written whole or not at all, so a stopped run can be resumed."""

import fcntl
import hashlib
import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Annotated, Self

from hw_course.check.verdict import EXIT_CODES, PASS
from hw_course.grade.listing import cut_short
from hw_course.grade.names import student_called, students_called
from hw_course.grade.syllabus import Syllabus
from hw_course.harness.files import MustBe, read_file

SCHEMA = 1

Status = Annotated[str, MustBe("a status of the checker", lambda status: status in (PASS, *EXIT_CODES))]
Time = Annotated[float | None, MustBe("a time above 0", lambda us: us is None or us > 0)]


@dataclass
class Mark:
    """The result for one exercise. The first fields are the checker's verdict."""

    name: str
    status: Status
    message: str
    mistake: str | None = None
    details: list[str] = field(default_factory=list)
    seed: int | None = None
    fingerprint: str | None = None
    for_speed: bool = False  # if true, this kernel is timed when it is correct
    time_us: Time = None
    example_us: Time = None
    likely_mistake: str = ""  # the checker's advice

    @property
    def ratio(self) -> float | None:
        return self.time_us / self.example_us if self.time_us and self.example_us else None

    def shortened(self) -> Self:
        message, details, advice = map(cut_short, (self.message, "\n".join(self.details), self.likely_mistake))
        return replace(self, message=message, details=details.splitlines(), likely_mistake=advice)


@dataclass
class Record:
    gpu: str | None
    seconds: float
    marks: list[Mark]


def digest_of(files: dict[str, bytes], syllabus: Syllabus) -> str:
    """A hash of everything that the marks depend on."""
    hashes = {name: hashlib.sha256(content).hexdigest() for name, content in files.items()}
    limits = [float(syllabus.limits.seconds), float(syllabus.limits.memory_gb)]
    for own in syllabus.own_exercises:  # an instructor may correct a reference or a case
        hashes[f"/{own.name}"] = hashlib.sha256(own.definition.read_bytes()).hexdigest()
    hashes |= {f"/{name}": str(each.targets) for name, each in syllabus.set_exercises.items() if each.is_speed}
    everything = json.dumps([hashes, sorted(syllabus.exercises), limits], sort_keys=True)
    return hashlib.sha256(everything.encode()).hexdigest()[:16]


@dataclass(frozen=True)
class Records:
    folder: Path

    def file(self, name: str, digest: str) -> Path:
        """The digest is in the name, so a run with the wrong course file overwrites no record."""
        return self.folder / f"{name}.{digest}.json"

    def find(self, name: str, digest: str) -> Path | None:
        """A student who has an id may have been marked under another name."""
        if (file := self.file(name, digest)).exists():
            return file
        student, ending = student_called(name), f".{digest}.json"
        earlier = students_called(file.name.removesuffix(ending) for file in self.folder.glob(f"*{ending}"))
        return next((self.file(old, digest) for old, each in earlier.items() if each.key == student.key), None)

    def current(self, name: str, digest: str) -> Record | None:
        file = self.find(name, digest)
        return read_file(file, Record, "JSON", schema=SCHEMA) if file else None

    def set_aside(self, name: str, digest: str) -> None:
        if file := self.find(name, digest):
            file.replace(file.with_suffix(".damaged"))

    def save(self, name: str, digest: str, record: Record) -> None:
        with (unfinished := self.folder / f".{name}.part").open("w", encoding="utf-8") as file:
            json.dump({"schema": SCHEMA} | asdict(record), file, indent=2)
            file.flush()
            os.fsync(file.fileno())
        unfinished.replace(self.file(name, digest))

    def versions(self) -> set[tuple[str, int]]:
        """Each record's name and time. The time matters because a GPU's record replaces a CPU's under one name."""
        return {(file.name, file.stat().st_mtime_ns) for file in self.folder.glob("*.json")}

    @contextmanager
    def claim(self, name: str) -> Iterator[None]:
        """Wait for any other run that is marking this student. The lock is released even if its process is killed."""
        with (self.folder / f".{name}.lock").open("w") as file:
            fcntl.flock(file, fcntl.LOCK_EX)
            yield
