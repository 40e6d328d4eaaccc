"""Backends: folders in which `<op>.py` defines `<op>`, with the reference's signature."""

import ast
import re
import sys
import traceback
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, wraps
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from runpy import run_path
from typing import Any

from hw_kernels.errors import UnavailableError, UsageError, UserError, suggest
from scratch_reference import OPS, Op

PACKAGE = Path(__file__).parent
TODO = "raise NotImplementedError('TODO"

# Each built-in backend is a stack of folders; a later one is laid over an earlier one.
BUILT_IN = {"example": ("example",), "tuned": ("example", "tuned")}


class LoadError(UserError):
    """A kernel file that cannot be imported."""


class KernelError(UserError):
    """A student's op that raised."""


@dataclass(eq=False)
class Backend:
    name: str
    files: dict[str, Path]  # by op; `torch` has none
    loaded: dict[str, Op] = field(default_factory=dict)

    @property
    def provided(self) -> frozenset[str]:
        return frozenset(OPS if self.name == "torch" else self.files)

    @cached_property
    def unfinished(self) -> frozenset[str]:
        return frozenset(op for op, file in self.files.items() if self.name not in BUILT_IN and todo_line(file))

    @cached_property
    def finished(self) -> frozenset[str]:
        return self.provided - self.unfinished

    def as_example(self) -> "Backend":
        """The worked answers to just the exercises that this folder has finished."""
        answers = op_files(PACKAGE / "example")
        return (
            self
            if self.name in ("torch", *BUILT_IN)
            else Backend("example", {op: answers[op] for op in self.finished & answers.keys()})
        )

    def load(self, op: str) -> Op:
        if self.name == "torch":
            return OPS[op]
        if op not in self.loaded:
            file = self.files[op]
            if self.name in BUILT_IN:
                self.loaded[op] = getattr(import_module(f"hw_kernels.{file.parent.name}.{op}"), op)
            else:
                self.loaded[op] = with_short_errors(load_file(file), file)
        return self.loaded[op]


def open_backend(name: str) -> Backend:
    """A built-in backend by name, or else a folder by path."""
    if name == "torch":
        return Backend(name, {})
    if name in BUILT_IN:
        if not has_triton():
            raise UnavailableError(f"'{name}' needs Triton, which is not installed (it is for Linux); use 'torch'")
        return Backend(name, {op: file for layer in BUILT_IN[name] for op, file in op_files(PACKAGE / layer).items()})

    folder = Path(name).expanduser()
    if name == "template" and not folder.is_dir():
        folder = PACKAGE / name
    if not folder.is_dir():
        nearby = [str(path) for path in folder.parent.glob("*") if path.is_dir() and op_files(path)]
        raise UsageError(f"'{name}' is neither a backend nor a folder; {suggest(name, ['torch', *BUILT_IN, *nearby])}")
    if not (files := op_files(folder)):
        raise UsageError(f"the folder '{name}' has no file that is named after an op, such as softmax.py")
    return Backend(name, files)


def has_triton() -> bool:
    return find_spec("triton") is not None


def op_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in folder.glob("*.py") if file.stem in OPS}


def todo_line(file: Path) -> int | None:
    """Where the file still has a template's `raise NotImplementedError("TODO")`, if it has."""
    try:
        tree = ast.parse(file.read_bytes())
    except (SyntaxError, ValueError):
        return None  # someone has worked on it; loading it will say what is wrong
    raises = (node for node in ast.walk(tree) if isinstance(node, ast.Raise))
    return min((node.lineno for node in raises if ast.unparse(node).startswith(TODO)), default=None)


def load_file(file: Path) -> Op:
    """Run a student's file afresh, and the neighbours that it imports, so that an edit shows at once."""
    if has_triton():
        import_module("hw_kernels.cpu")
    folder = file.parent.resolve()
    modules, write_bytecode = set(sys.modules), sys.dont_write_bytecode
    sys.path.insert(0, str(folder))
    sys.dont_write_bytecode = True
    try:
        namespace = run_path(str(folder / file.name))
    except (Exception, SystemExit) as error:
        if isinstance(error, ModuleNotFoundError) and error.name == "triton":
            raise UnavailableError(f"{file} needs Triton, which is not installed (it is for Linux)") from error
        raise LoadError(describe(error, folder) or f"{file}: {error}") from error
    finally:
        sys.path.remove(str(folder))
        sys.dont_write_bytecode = write_bytecode
        for name in set(sys.modules) - modules:
            if Path(vars(sys.modules[name]).get("__file__") or "").parent == folder:
                del sys.modules[name]
    if not callable(namespace.get(file.stem)):
        raise LoadError(f"{file} defines no function named {file.stem}")
    return namespace[file.stem]


def with_short_errors(op: Op, file: Path) -> Op:
    """Deep in a model, a traceback is mostly our code. What the student needs is their own line, and the reason."""
    in_bounds = import_module("hw_kernels.cpu.bounds").in_bounds if has_triton() else nullcontext

    @wraps(op)
    def guarded(*args: Any, **kwargs: Any) -> Any:
        try:
            with in_bounds():
                return op(*args, **kwargs)
        except UserError:
            raise
        except Exception as error:
            raise KernelError(describe(error, file.parent.resolve()) or f"{file}: {error}") from error

    return guarded


def describe(error: BaseException, folder: Path) -> str | None:
    """One line on an error, placed at the last line of `folder`'s files that it passed through, if there is one."""
    if isinstance(error, SyntaxError) and error.filename:
        return f"{Path(error.filename).name}:{error.lineno}: {type(error).__name__}: {error.msg}"
    if hasattr(error, "program"):  # a `KernelBug` knows its own line
        return str(error)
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
    return f"{file.name}:{number}: {kind}: {reason.rstrip('.')}, in `{line}`"
