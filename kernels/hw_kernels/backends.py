"""Backends: folders in which `<op>.py` defines `<op>`, with the reference's signature."""

import traceback
from contextlib import nullcontext
from dataclasses import dataclass, field
from functools import cached_property, wraps
from importlib import import_module
from pathlib import Path
from typing import Any

from hw_kernels.edition import EDITION, require_answers
from hw_kernels.errors import KernelError, UnavailableError, UsageError, UserError, suggest
from hw_kernels.files import DEFAULT_FOLDER, POLICIES, describe, has_triton, renaming_advice, run_file, todo_line
from hw_kernels.languages import LANGUAGES, language_of
from scratch_reference import OPS, Op

PACKAGE = Path(__file__).parent

# Each built-in backend is a stack of folders; a later one is laid over an earlier one.
TRITON = {"example": ("example",), "tuned": ("example", "tuned")}
LIBRARY = "library"  # PyTorch's own kernels, which need no Triton and give away no answer
COMMON_NAMES = {LIBRARY: (LIBRARY,), "track": ("example", "track")}  # a user's folder may have one of these names too
BUILT_IN = TRITON | COMMON_NAMES | {name: (name,) for name in LANGUAGES}


@dataclass(eq=False)
class Backend:
    name: str
    files: dict[str, Path]  # by op; `torch` has none
    is_folder: bool = False  # If true, this is someone's own work, and not a built-in backend.
    loaded: dict[str, Op] = field(default_factory=dict)
    policies: dict[str, Path] = field(default_factory=dict)  # a folder's files for the server

    @property
    def provided(self) -> frozenset[str]:
        return frozenset(OPS if self.name == "torch" else self.files)

    @property
    def is_pytorch(self) -> bool:
        """Whether PyTorch does all the work, so that a CPU needs no interpreter."""
        return self.name in ("torch", LIBRARY) and not self.is_folder

    @property
    def may_be_idle(self) -> bool:
        """A handout's default plan must run, though its course may set no op that the model calls."""
        return self.name in EDITION.folders

    @cached_property
    def unfinished(self) -> frozenset[str]:
        return frozenset(op for op, file in self.files.items() if self.is_folder and todo_line(file))

    @cached_property
    def finished(self) -> frozenset[str]:
        return self.provided - self.unfinished

    def as_example(self) -> "Backend":
        """The worked answers to just the exercises that this folder has finished."""
        if not self.is_folder:
            return self
        answers = op_files(PACKAGE / "example")
        return Backend("example", {op: answers[op] for op in self.finished & answers.keys()})

    def load(self, op: str) -> Op:
        if self.name == "torch":
            return OPS[op]
        if op not in self.loaded:
            file = self.files[op]
            if self.is_folder:
                self.loaded[op] = with_short_errors(load_file(file), file)
            else:
                self.loaded[op] = getattr(import_module(f"hw_kernels.{file.parent.name}.{op}"), op)
        return self.loaded[op]


def is_built_in(name: str) -> bool:
    """A folder of kernels that is named `library` or `track` hides the built-in backend of that name."""
    return name in BUILT_IN and not (name in COMMON_NAMES and op_files(Path(name)))


def open_backend(name: str) -> Backend:
    """A built-in backend by name, or else a folder by path."""
    if name == "torch":
        return Backend(name, {})
    if is_built_in(name):
        return open_built_in(name)

    folder = Path(name).expanduser()
    if name == "template" and not folder.is_dir():
        folder = PACKAGE / name
    if name == DEFAULT_FOLDER and not folder.is_dir():
        raise UsageError(f"there is no {name} here; `hw init` makes it, or name a folder with --kernels")
    if not folder.is_dir():
        built_in = ["torch", *(BUILT_IN if EDITION.answers else [LIBRARY])]
        nearby = [str(path) for path in folder.parent.glob("*") if path.is_dir() and op_files(path)]
        raise UsageError(f"'{name}' is neither a backend nor a folder; {suggest(name, [*built_in, *nearby])}")
    policies = {policy: file for policy in POLICIES if (file := folder / f"{policy}.py").is_file()}
    backend = Backend(name, op_files(folder), is_folder=True, policies=policies)
    if not (backend.files or policies or backend.may_be_idle):
        problem = f"the folder '{name}' has no file that is named after an op, such as softmax.py"
        raise UsageError(f"{problem}. {advice}" if (advice := renaming_advice(folder, OPS)) else problem)
    return backend


def open_built_in(name: str) -> Backend:
    if name != LIBRARY:
        require_answers(f"'{name}'")
        if name in LANGUAGES:
            LANGUAGES[name].require()
        elif not has_triton():
            raise UnavailableError(f"'{name}' needs Triton, which is not installed (it is for Linux); use 'torch'")
    return Backend(name, {op: file for layer in BUILT_IN[name] for op, file in op_files(PACKAGE / layer).items()})


def op_files(folder: Path) -> dict[str, Path]:
    return {file.stem: file for file in folder.glob("*.py") if file.stem in OPS}


def load_file(file: Path) -> Op:
    if language := language_of(file):
        language.require()
    if has_triton():
        import_module("hw_kernels.cpu")
    return run_file(file)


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
        except SystemExit as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            place = f"{Path(frame.filename).name}:{frame.lineno}"
            raise KernelError(f"{place}: a kernel must not exit, as in `{frame.line}`") from error
        except Exception as error:
            raise KernelError(describe(error, file)) from error

    return guarded
