"""Find the students in a folder, and each one's kernel files in whatever was handed in.

Nothing is unpacked: the few files that count are read into memory, and no name in a zip ever becomes a path.
"""

import ast
import io
import os
import re
import unicodedata
import zipfile
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO

from hw_kernels.errors import UserError
from hw_kernels.files import DEFAULT_FOLDER

MEGABYTE = 10**6
ZIP_LIMIT, FILE_LIMIT = 100 * MEGABYTE, MEGABYTE
HANDED_IN = (".zip", ".7z", ".gz", ".py", ".rar", ".tar", ".tgz")  # all but the first get a row that says what is wrong
LITTER = re.compile(r"\..*|__MACOSX|__pycache__|site-packages")
THE_KIT = {"hw_course", "hw_kernels", "hw_llm_decode", "scratch_reference"}  # these have files named after ops too
AS_SAVED = re.compile(r"(?P<stem>\w+)(?: ?\(\d+\))?\.py(?:\.txt)?", re.IGNORECASE)  # by a browser, or by Notepad

Opener = Callable[[], IO[bytes]]
Listing = dict[PurePosixPath, Opener]


class Refused(UserError):
    """A submission that the instructor has to look at."""


@dataclass(frozen=True)
class Submission:
    name: str
    path: Path

    def files(self, exercises: Collection[str]) -> dict[str, bytes]:
        """By module name: the exercises that are there, and the files beside them that they import."""
        try:
            with ExitStack() as opened:
                listing = list_folder(self.path) if self.path.is_dir() else list_file(self.path, opened)
                folders = kernel_folders(listing, exercises) or kernel_folders(
                    list_inner_zip(listing, opened), exercises
                )
                return with_imports(choose(folders, exercises), exercises) if folders else {}
        except Refused:
            raise
        except Exception as error:  # each way of compressing has errors of its own
            raise Refused(f"it cannot be read: {getattr(error, 'strerror', None) or error}") from error


def find_submissions(folder: Path, but: Path) -> list[Submission]:
    """A student is named after their folder or their zip. If two would share a name, both keep their suffixes."""
    try:
        entries = sorted(path for path in folder.iterdir() if not LITTER.fullmatch(path.name))
    except OSError as error:
        raise UserError(
            f"{folder}: {error.strerror}; name a folder that has a folder or a zip for each student"
        ) from error
    paths = [path for path in entries if (path.is_dir() or path.suffix.lower() in HANDED_IN) and path.resolve() != but]
    if not any(path.is_dir() or path.suffix.lower() == ".zip" for path in paths):
        raise UserError(f"{folder} has no submissions; it needs a folder or a zip for each student")

    short = {path: readable(path.name if path.is_dir() else path.stem) for path in paths}
    uses, found = Counter(short.values()), dict[str, Submission]()
    for path, name in short.items():
        name = name if uses[name] == 1 else readable(path.name)
        while name in found:
            name += " (again)"
        found[name] = Submission(name, path.absolute())
    return sorted(found.values(), key=lambda each: unicodedata.normalize("NFD", each.name).casefold())


def readable(name: str) -> str:
    """macOS writes an accent as a character of its own, and a name on a disk may not be text at all."""
    return "".join(
        each if each.isprintable() else " " if each.isspace() else "�" for each in unicodedata.normalize("NFC", name)
    )


def list_folder(top: Path) -> Listing:
    """Links are not followed: they could lead to the answers, or to a classmate's files."""

    def unreadable(error: OSError) -> None:
        raise error

    listing: Listing = {}
    for folder, inner, names in os.walk(top, onerror=unreadable):
        inner[:] = [name for name in inner if not LITTER.fullmatch(name)]
        for file in (Path(folder, name) for name in names if not LITTER.fullmatch(name)):
            if file.is_file() and not file.is_symlink():
                listing[PurePosixPath(file.relative_to(top))] = partial(open_binary, file)
    return listing


def list_file(path: Path, opened: ExitStack) -> Listing:
    if path.suffix.lower() != ".zip":
        raise Refused(f"it is a {path.suffix} file, and not a folder or a zip")
    return list_zip(partial(open_binary, path), opened)


def list_zip(opener: Opener, opened: ExitStack) -> Listing:
    archive = opened.enter_context(zipfile.ZipFile(io.BytesIO(read(opener, "the zip", ZIP_LIMIT))))
    if sum(member.file_size for member in archive.infolist()) > ZIP_LIMIT:
        raise Refused(f"the zip would unpack to more than {ZIP_LIMIT // MEGABYTE} MB")
    listing: Listing = {}
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # which takes either kind of slash
        if path.anchor or ".." in path.parts:
            raise Refused(f"the zip would unpack outside its folder, to {readable(member.filename)}")
        if not member.is_dir() and not any(map(LITTER.fullmatch, path.parts)):
            listing[PurePosixPath(path.as_posix())] = partial(archive.open, member.filename)
    return listing


def list_inner_zip(listing: Listing, opened: ExitStack) -> Listing:
    """A course's web site may put each student's zip in a folder, or in another zip."""
    packed = [path for path in listing if path.suffix.lower() in HANDED_IN and path.suffix.lower() != ".py"]
    if len(packed) > 1:
        raise Refused(f"it has several archives, {some(packed)}; keep one")
    if packed and packed[0].suffix.lower() != ".zip":
        raise Refused(f"{some(packed)} is not a zip")
    return list_zip(listing[packed[0]], opened) if packed else {}


def kernel_folders(listing: Listing, exercises: Collection[str]) -> dict[PurePosixPath, dict[str, Listing]]:
    """Each folder that has an exercise, with its Python files by module name."""
    folders: dict[PurePosixPath, dict[str, Listing]] = defaultdict(lambda: defaultdict(dict))
    for path, opener in listing.items():
        ours = THE_KIT.intersection(path.parts) and path.parent.name != DEFAULT_FOLDER
        if (saved := AS_SAVED.fullmatch(path.name)) and not ours:
            module = saved["stem"].lower() if saved["stem"].lower() in exercises else saved["stem"]
            folders[path.parent][module][path] = opener
    return {folder: dict(modules) for folder, modules in folders.items() if modules.keys() & set(exercises)}


def choose(folders: dict[PurePosixPath, dict[str, Listing]], exercises: Collection[str]) -> dict[str, Listing]:
    """The one folder that has been worked in, or else the one of those that has the usual name."""

    def worked_in(modules: dict[str, Listing]) -> bool:
        files = (file for name in exercises for file in modules.get(name, {}).items())
        return any(b'NotImplementedError("TODO' not in read(opener, path.name) for path, opener in files)

    begun = [folder for folder, modules in folders.items() if worked_in(modules)] or [min(folders)]
    usual = [folder for folder in begun if folder.name == DEFAULT_FOLDER] or begun
    if len(usual) > 1:
        raise Refused(f"it has kernels in several folders, {some(usual)}; keep one")
    return folders[usual[0]]


def with_imports(modules: dict[str, Listing], exercises: Collection[str]) -> dict[str, bytes]:
    files, wanted = dict[str, bytes](), list(exercises)
    while wanted:
        if (name := wanted.pop()) in modules and name not in files:
            copies = {read(opener, path.name) for path, opener in modules[name].items()}
            if len(copies) > 1:
                raise Refused(f"{some(modules[name])} differ; keep one")
            files[name] = copies.pop()
            wanted += imports(files[name])
    return files


def imports(source: bytes) -> Iterator[str]:
    try:
        tree = ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return  # the checker will say what is wrong with it
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module:
            yield node.module


def open_binary(file: Path) -> IO[bytes]:
    return file.open("rb")


def read(opener: Opener, what: str, limit: int = FILE_LIMIT) -> bytes:
    with opener() as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise Refused(f"{what} is larger than {limit // MEGABYTE} MB")
    return content


def some(paths: Collection[PurePosixPath]) -> str:
    names = [f"'{readable(str(path))}'" for path in sorted(paths)]
    return " and ".join(names) if len(names) <= 3 else f"{names[0]} and {len(names) - 1} others"
