"""The handout, as a function.

>>> hand_out(Path("homework"), Path("autograder.zip"), Path("course.toml"))
"""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import ZIP_DEFLATED, ZipFile, is_zipfile

from hw_course.grade.syllabus import Syllabus, read_syllabus
from hw_course.handout.kit import Kit, make_kit, require_clone
from hw_kernels.errors import UsageError, UserError

SCRIPTS = {"setup.sh": "setup.sh", "run_autograder": "run_autograder.sh"}  # in the zip -> beside this file


def hand_out(folder: Path | None, autograder: Path | None = None, course_file: Path | None = None) -> Syllabus:
    """Write the students' folder, Gradescope's zip, or both. If one fails, neither is kept. Returns the syllabus."""
    require_clone()
    syllabus = read_syllabus(course_file)
    try:
        check_destinations(folder, autograder)
        kit = make_kit(syllabus, course_file)
        with undone_on_failure(folder) if folder else nullcontext():
            if folder:
                write_folder(kit, folder)
            if autograder:
                write_autograder(kit, autograder)
    except OSError as error:
        raise UserError(f"{error.filename or folder or autograder}: {error.strerror}") from error
    return syllabus


def check_destinations(folder: Path | None, autograder: Path | None) -> None:
    if folder and folder.exists() and any(folder.iterdir()):
        raise UserError(f"{folder} is not empty; name a new folder for the handout")
    if folder and autograder and autograder.resolve().is_relative_to(folder.resolve()):
        raise UsageError(f"{autograder} would be inside the handout; run this from another directory")
    if autograder and autograder.exists() and not is_our_autograder(autograder):
        raise UserError(f"{autograder} already exists, and this command did not make it; move or rename it")


def is_our_autograder(file: Path) -> bool:
    if not is_zipfile(file):
        return False
    with ZipFile(file) as archive:
        return {*SCRIPTS, "kit/hw_course/__init__.py"} <= {*archive.namelist()}


@contextmanager
def undone_on_failure(folder: Path) -> Iterator[None]:
    """Empty the folder again if writing fails. A folder that existed is kept: it may be a working directory."""
    was_there = folder.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        yield
    except BaseException:
        for entry in folder.iterdir():
            if entry.is_dir():
                shutil.rmtree(entry)
            else:
                entry.unlink()
        if not was_there:
            folder.rmdir()
        raise


def write_folder(kit: Kit, folder: Path) -> None:
    for path, content in kit.items():
        file = folder / path
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_bytes(content)
    (folder / "benchmark.sh").chmod(0o755)


def write_autograder(kit: Kit, file: Path) -> None:
    """An earlier zip is replaced only when the new zip is complete."""
    with TemporaryDirectory(dir=file.parent) as scratch:
        with ZipFile(Path(scratch, file.name), "w", ZIP_DEFLATED) as archive:
            for name, source in SCRIPTS.items():
                archive.writestr(name, Path(__file__).with_name(source).read_bytes())
                archive.getinfo(name).external_attr = 0o100755 << 16  # an executable file
            for path, content in kit.items():
                archive.writestr(f"kit/{path}", content)
        Path(scratch, file.name).replace(file)
