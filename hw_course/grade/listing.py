"""The files in a folder or a zip. Nothing is unpacked, and no name in a zip is trusted."""

import io
import os
import re
import unicodedata
import zipfile
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import IO, Any

from hw_kernels.errors import UserError

MEGABYTE = 10**6
ZIP_LIMIT, FILE_LIMIT, MOST_INNER_ZIPS = 100 * MEGABYTE, MEGABYTE, 4
LONGEST_TEXT = 4000
ARCHIVE = re.compile(r"(\.tar)?\.(7z|bz2|gz|rar|tar|tgz|xz|zip|zst)$", re.IGNORECASE)
IGNORED = re.compile(r"\..*|__MACOSX|__pycache__|site-packages")
HAND_IN_LESS = "hand in only the kernels, without .venv or weights"

Opener = Callable[[], IO[Any]]  # it opens one file, to read bytes
Listing = dict[PurePosixPath, Opener]


class Refused(UserError):
    """A submission that the instructor has to look at."""


def list_files(path: Path) -> Listing:
    return list_folder(path) if path.is_dir() else list_zip(path.name, partial(path.open, "rb"))


def list_folder(top: Path) -> Listing:
    """Links are not followed: they could lead to the answers, or to a classmate's files."""

    def unreadable(error: OSError) -> None:
        raise error

    listing: Listing = {}
    for folder, inner, names in os.walk(top, onerror=unreadable):
        inner[:] = [name for name in inner if not IGNORED.fullmatch(name)]
        for file in (Path(folder, name) for name in names if not IGNORED.fullmatch(name)):
            if file.is_file() and not file.is_symlink():
                listing[PurePosixPath(file.relative_to(top))] = partial(file.open, "rb")
    return listing


def list_zip(name: str, opener: Opener) -> Listing:
    if not name.lower().endswith(".zip"):
        raise Refused(f"'{readable(name)}' is not a zip or a folder")
    archive = zipfile.ZipFile(io.BytesIO(read(opener, "the zip", ZIP_LIMIT)))
    if sum(member.file_size for member in archive.infolist()) > ZIP_LIMIT:
        raise Refused(f"the zip would unpack to more than {ZIP_LIMIT // MEGABYTE} MB; {HAND_IN_LESS}")
    listing: Listing = {}
    for member in archive.infolist():
        path = PureWindowsPath(member.filename)  # a Windows path accepts both kinds of slash
        if path.anchor or ".." in path.parts:
            raise Refused(f"the zip would unpack outside its folder, to {readable(member.filename)}")
        if not member.is_dir() and not any(map(IGNORED.fullmatch, path.parts)):
            listing[PurePosixPath(path.as_posix())] = partial(archive.open, member.filename)
    return listing


def list_inner_zips(listing: Listing) -> Listing:
    """A course's web site may put each student's zip in a folder, or in another zip."""
    packed = [path for path in listing if ARCHIVE.search(path.name)]
    if len(packed) > MOST_INNER_ZIPS:
        raise Refused(f"it has {len(packed)} archives; keep one")
    return {path / inner: opener for path in packed for inner, opener in list_zip(path.name, listing[path]).items()}


def read(opener: Opener, what: str, limit: int = FILE_LIMIT) -> bytes:
    with opener() as file:
        content = file.read(limit + 1)
    if len(content) > limit:
        raise Refused(f"{what} is larger than {limit // MEGABYTE} MB; {HAND_IN_LESS}")
    return content


def readable(name: str) -> str:
    """A name that is safe to print. macOS stores an accent as a separate character, and a name may not be text."""
    composed = unicodedata.normalize("NFC", name)
    return "".join(each if each.isprintable() else " " if each.isspace() else "�" for each in composed)


def cut_short(text: str) -> str:
    """The start and the end of a long text. A student's code can raise an error of any length."""
    half, extra = LONGEST_TEXT // 2, len(text) - LONGEST_TEXT
    return text if extra < 100 else f"{text[:half]} [{extra:,} characters are left out] {text[-half:]}"


def some(paths: Collection[PurePosixPath | str]) -> str:
    """Up to three of the paths, for a message."""
    names = sorted(f"'{readable(str(path))}'" for path in paths)
    return " and ".join(names) if len(names) <= 3 else f"{', '.join(names[:2])} and {len(names) - 2} others"
