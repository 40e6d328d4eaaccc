"""Find a student's kernel files among everything that they handed in."""

import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import PurePosixPath
from typing import TypeVar

from charset_normalizer import from_bytes

from hw_course.check.own_folder import OWN_FOLDER
from hw_course.check.sources import with_helpers
from hw_course.grade.listing import Listing, Refused, list_inner_zips, read, some
from hw_kernels.files import DEFAULT_FOLDER, first_todo, python_can_decode

# These folders of a handout also have files that are named after ops. Those are not the student's work.
COURSE_FOLDERS = {"hw_course", "hw_kernels", "hw_llm_decode", "scratch_reference", OWN_FOLDER}
# A browser or Notepad may save gelu.py as "gelu (1).py" or "gelu.py.txt".
AS_SAVED = re.compile(r"(?P<stem>\w+)( ?\(\d+\)|[ -]\d+)?\.py(\.txt)?", re.IGNORECASE)
OTHER_ENCODINGS = ["utf_16", "utf_16_le", "utf_16_be", "cp1252", "latin_1"]  # any bytes can be read as Latin-1

T = TypeVar("T")
Files = dict[str, bytes]  # by path within their folder, without .py


@dataclass(frozen=True)
class Work:
    files: Files = field(default_factory=dict)  # the exercises that are there, and what they import
    folder: PurePosixPath | None = None  # None if no exercise has been begun
    others: Collection[PurePosixPath] = ()  # folders with other work, which is not marked


def find_work(listing: Listing, exercises: Collection[str]) -> Work:
    """Choose the folder that the student has worked in. If there are several, choose the one named my_kernels."""

    def worked_in(folders: dict[PurePosixPath, Files]) -> dict[PurePosixPath, Files]:
        return {
            folder: files
            for folder, files in folders.items()
            if any(not first_todo(files[name]) for name in exercises if name in files)
        }

    folders = kernel_folders(listing, exercises)
    if not (begun := worked_in(folders) or worked_in(kernel_folders(list_inner_zips(listing), exercises))):
        return Work(next(iter(folders.values()), {}))
    chosen, *other_candidates = [folder for folder in begun if folder.name == DEFAULT_FOLDER] or begun
    others = [folder for folder, files in begun.items() if files != begun[chosen]]
    if set(other_candidates) & set(others):
        raise Refused(f"it has kernels in several folders, {some([chosen, *other_candidates])}; keep one")
    return Work(begun[chosen], chosen, others)


def kernel_folders(listing: Listing, exercises: Collection[str]) -> dict[PurePosixPath, Files]:
    modules: dict[PurePosixPath, Listing] = defaultdict(dict)  # a module -> every saved copy of that module
    for path, opener in listing.items():
        ours = COURSE_FOLDERS.intersection(path.parts) and path.parent.name != DEFAULT_FOLDER
        if (saved := AS_SAVED.fullmatch(path.name)) and not ours:
            stem = saved["stem"].lower() if saved["stem"].lower() in exercises else saved["stem"]
            modules[path.with_name(stem)][path] = opener

    folders: dict[PurePosixPath, dict[str, Listing]] = {
        module.parent: {} for module in sorted(modules) if module.name in exercises
    }
    for module, copies in modules.items():
        for folder in folders.keys() & set(module.parents):
            folders[folder][str(module.relative_to(folder))] = copies
    return {folder: with_imports(exercises, inside, choose_copy) for folder, inside in folders.items()}


def choose_copy(copies: Listing) -> bytes:
    """Prefer a finished copy to an unfinished template. Two different finished copies are refused."""
    contents = {as_utf8(read(opener, path.name)) for path, opener in copies.items()}
    if len(finished := [each for each in contents if not first_todo(each)]) > 1:
        raise Refused(f"{some(copies)} differ; keep one")
    return min(finished or contents)


def as_utf8(source: bytes) -> bytes:
    """Python cannot read what some Windows editors save. The work in such a file is marked all the same."""
    if python_can_decode(source):
        return source
    return str(from_bytes(source, cp_isolation=OTHER_ENCODINGS, threshold=100).best()).encode()


def with_imports(names: Iterable[str], folder: Mapping[str, T], content: Callable[[T], bytes]) -> Files:
    """These modules of the folder, and the modules that they import. An imported subfolder is taken whole."""
    packages = defaultdict(list)
    for module in folder:
        packages[module.partition("/")[0]].append(module)
    present = [name for name in names if name in folder]
    return with_helpers(present, lambda module: content(folder[module]), lambda name: packages.pop(name, ()))
