"""A student's files: whether one is finished, running it, and placing its errors. None of this needs PyTorch."""

import ast
import re
import sys
import traceback
from collections.abc import Callable, Iterable
from functools import lru_cache
from importlib.util import decode_source, find_spec
from pathlib import Path
from runpy import run_path
from types import ModuleType
from typing import Any, NamedTuple

from hw_kernels.errors import KernelError, UnavailableError

DEFAULT_FOLDER = "my_kernels"
MODULE_NAME = "<kernel file>"  # the `__name__` of a student's file while it runs
TODO = "raise NotImplementedError('TODO"
TODO_IN_C = b'static_assert(false, "TODO'
# A folder may also hold the server's policies, which are plain Python: a file's name -> what that file defines.
POLICIES = {
    "page_allocator": "PageAllocator",
    "prefix_table": "PrefixTable",
    "schedule": "schedule",
    "accept_draft": "accept_draft",
}


class LoadError(KernelError):
    """A kernel file that cannot be imported."""


def has_triton() -> bool:
    return find_spec("triton") is not None


def parsed(source: bytes) -> ast.Module | None:
    """None if the source is not Python. Loading it will say what is wrong."""
    try:
        return ast.parse(source)
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        return None


def todo_line(file: Path) -> int | None:
    return first_todo(file.read_bytes())


@lru_cache(256)  # a list of the exercises asks about every file, each time that it is drawn
def first_todo(source: bytes) -> int | None:
    """The line that still has a template's `raise NotImplementedError("TODO")`, if one has."""
    if (tree := parsed(source)) is None:
        return None  # someone has worked on it
    raises = (node for node in ast.walk(tree) if isinstance(node, ast.Raise))
    lines = [node.lineno for node in raises if ast.unparse(node).startswith(TODO)]
    lines += [number for number, line in enumerate(source.splitlines(), 1) if line.strip().startswith(TODO_IN_C)]
    return min(lines, default=None)


def renaming_advice(folder: Path, names: Iterable[str]) -> str:
    """Advice on work that was saved as `GELU.py`, `gelu (1).py` or `gelu.py.txt`. It is empty if there is none."""
    wanted = {letters_of(name): f"{name}.py" for name in names}
    for file in sorted(folder.expanduser().glob("[!._]*")):
        right = wanted.get(letters_of(file.name), file.name)
        if file.name != right and file.suffix.lower() in ("", ".py", ".txt") and file.is_file() and not todo_line(file):
            return f"'{file.name}' is not read, because of its name. Rename it to {right}."
    return ""


def letters_of(name: str) -> str:
    return re.sub(r"\..*|[^a-z]", "", name.lower())


def python_can_decode(source: bytes) -> bool:
    """Python reads UTF-8, unless the file declares another encoding. In UTF-16, every other byte of code is zero."""
    try:
        return "\0" not in decode_source(source)
    except (SyntaxError, UnicodeDecodeError):
        return False


def keyword_parameters(file: Path) -> list[str]:
    """Those after the `*` in the function that the file is named for. The file is read, and not run."""
    tree = parsed(file.read_bytes())
    functions = (
        node for node in (tree.body if tree else ()) if isinstance(node, ast.FunctionDef) and node.name == file.stem
    )
    return [parameter.arg for function in functions for parameter in function.args.kwonlyargs]


def run_file(file: Path, defines: str | None = None) -> Callable[..., Any]:
    """Run a student's file afresh, and the neighbours that it imports, so that an edit shows at once.

    The result is the function or class that the file `defines`. By default, that has the file's own name.
    Editors write a neighbour as `my_kernels.helper`. That means this folder, whatever it is called and wherever it is.
    """
    folder = file.parent.resolve()
    package = ModuleType(DEFAULT_FOLDER)
    package.__path__ = [str(folder)]
    modules, write_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    sys.modules[DEFAULT_FOLDER] = package
    try:
        namespace = run_path(str(folder / file.name), run_name=MODULE_NAME)
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "triton":
            raise UnavailableError(f"{file} needs Triton, which is not installed (it is for Linux)") from error
        raise LoadError(encoding_advice(error, file) or describe(error, file)) from error
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = write_bytecode
        for name in set(sys.modules) - modules:
            top = name.partition(".")[0]
            if top == DEFAULT_FOLDER or (folder / f"{top}.py").is_file() or (folder / top).is_dir():
                del sys.modules[name]
    defines = defines or file.stem
    if not callable(namespace.get(defines)):
        advice = "" if file.stat().st_size else "; the file is empty, and `hw init` fills it again"
        raise LoadError(f"{file} defines no {'function' if defines.islower() else 'class'} named {defines}{advice}")
    return namespace[defines]


def encoding_advice(error: BaseException, file: Path) -> str | None:
    """Advice on an encoding that Python cannot read: this file's, or that of a helper which the traceback names."""
    named = re.findall(r"\w+", "".join(traceback.format_exception(error)))
    helpers = (each for pattern in ("*.py", "*/*.py") for each in file.parent.glob(pattern) if each.stem in named)
    for each in (file, *helpers):
        if each.is_file() and not python_can_decode(each.read_bytes()):
            return f"{each.name} has the wrong encoding, such as Windows-1252 or UTF-16; save it again as UTF-8"
    return None


class ErrorSite(NamedTuple):
    """An error, and the line of a student's or an instructor's file that it came from."""

    file: str
    line: int | None
    kind: str
    reason: str
    code: str = ""

    def __str__(self) -> str:
        what = ": ".join(filter(None, [self.kind, self.reason]))
        return f"{self.file}:{self.line}: {what}" + (f", in `{self.code}`" if self.code else "")


def describe(error: BaseException, file: Path) -> str:
    """One line on an error that came out of this file."""
    if hasattr(error, "program"):  # a `KernelBug` knows its own line
        return str(error)
    return str(locate(error, file.parent.resolve()) or f"{file}: {error}")


def locate(error: BaseException, folder: Path) -> ErrorSite | None:
    """The last line of `folder`'s files that the error passed through, if there is one."""
    if isinstance(error, SyntaxError) and error.filename:
        return ErrorSite(Path(error.filename).name, error.lineno, type(error).__name__, error.msg)
    frames = [frame for frame in traceback.extract_tb(error.__traceback__) if Path(frame.filename).parent == folder]
    if not frames:
        return None
    file, number, line = Path(frames[-1].filename), frames[-1].lineno, frames[-1].line
    kind, reason = type(error).__name__, str(error).strip().rpartition("\n")[2]

    # The compiler raises at the launch, with a chain of errors that each hold a function's source and a place in it.
    link: Any = error
    while getattr(link, "src", None) and hasattr(getattr(link, "node", None), "lineno"):
        before, found, _ = file.read_text(encoding="utf-8").partition(link.src)
        if found:
            number, line = before.count("\n") + link.node.lineno, link.src.splitlines()[link.node.lineno - 1].strip()
        message = str(link.error_message or link.__cause__ or reason).strip()
        reason = re.split(r"\. |\n", re.sub(r"""^\w+\(["']|["']\)$""", "", message))[0]
        link = link.__cause__
    return ErrorSite(file.name, number, kind, reason.rstrip("."), line or "")
