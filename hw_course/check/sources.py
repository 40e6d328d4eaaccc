"""What a verdict depends on: a kernel's file, and the helpers that the file imports from its folder."""

import ast
import hashlib
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TypeVar

from hw_kernels.files import DEFAULT_FOLDER, parsed

T = TypeVar("T")


def digest_of(*files: Path) -> str:
    """A hash that changes whenever one of these files or of their helpers changes. They are all in one folder."""
    folder = files[0].parent
    contents = with_helpers(files, _read, lambda name: [*folder.glob(f"{name}.py"), *folder.glob(f"{name}/**/*.py")])
    named = sorted((path.relative_to(folder).as_posix(), content) for path, content in contents.items())
    return hashlib.sha256(repr(named).encode()).hexdigest()


def has_changed(digests: Mapping[Path, str]) -> bool:
    return any(digest_of(file) != digest for file, digest in digests.items())


def _read(file: Path) -> bytes:
    try:
        return file.read_bytes()
    except OSError:  # an editor may be saving the file; if it stays unreadable, the checker reports that
        return b"# unreadable"


def with_helpers(files: Iterable[T], read: Callable[[T], bytes], find: Callable[[str], Iterable[T]]) -> dict[T, bytes]:
    """The contents of these files, and of every file that they import, directly or not.

    `find` gives the files behind an imported name: one module, or every module of a subfolder.
    """
    contents, waiting = dict[T, bytes](), list(files)
    while waiting:
        if (file := waiting.pop()) not in contents:
            contents[file] = read(file)
            waiting += (helper for name in imports(contents[file]) for helper in find(name))
    return contents


@lru_cache(256)  # `--watch` and the demo ask several times a second
def imports(source: bytes) -> tuple[str, ...]:
    """The names that a file looks for in its own folder."""
    paths = (path for node in ast.walk(parsed(source) or ast.Pass()) for path in _imported_by(node))
    return tuple(filter(str.isidentifier, (path.removeprefix(f"{DEFAULT_FOLDER}.").split(".")[0] for path in paths)))


def _imported_by(node: ast.AST) -> list[str]:
    match node:
        case ast.Import(names):
            return [alias.name for alias in names]
        case ast.ImportFrom(module, names):
            return [f"{module}.{alias.name}" for alias in names]
        case ast.Call(function, [ast.Constant(str(path)), *_]):
            return [path] if ast.unparse(function).endswith(("import_module", "__import__")) else []
    return []
