"""The checker, as a function.

>>> for verdict in check(["softmax"], "my_kernels"):
...     print(verdict.status, verdict.message)
"""

import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

from hw_course.check.course import DEFAULT_FOLDER, EXAMPLES, course, resolve
from hw_course.check.saved import load_call
from hw_course.check.settings import DEFAULTS, Settings
from hw_course.check.verdict import TODO, UNAVAILABLE, Verdict, remember, remembered
from hw_kernels.backends import BUILT_IN, has_triton, op_files, open_backend, todo_line
from hw_kernels.errors import UsageError


def files_of(kernels: str) -> dict[str, Path | None]:
    """Every exercise in order, with its file if there is one; then any other ops that the folder has."""
    if kernels == "example":
        found = op_files(EXAMPLES)
    elif kernels == DEFAULT_FOLDER and not Path(kernels).exists():
        raise UsageError(f"there is no {DEFAULT_FOLDER} here; `hw init` makes it, or name a folder with --kernels")
    elif not (found := open_backend(kernels).files):
        raise UsageError(f"'{kernels}' is the reference that kernels are checked against; name a folder of kernels")
    return dict.fromkeys(course()) | dict(sorted(found.items()))


def check(names: Sequence[str] = (), kernels: str = DEFAULT_FOLDER, settings: Settings = DEFAULTS) -> Iterator[Verdict]:
    """A verdict for each exercise named, or for all, in order."""
    files = files_of(kernels)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        yield from pool.map(lambda op: check_one(op, kernels, files[op], settings), resolve(list(names), list(files)))
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def check_one(op: str, kernels: str, file: Path | None, settings: Settings) -> Verdict:
    if file is None or todo_line(file):
        return unstarted(op, file)
    if not has_triton():
        return Verdict(op, UNAVAILABLE, "Kernels need Triton, which is for Linux (or WSL).", str(file))
    from hw_course.check.examine import Examination

    verdict = Examination(kernels, op, file, settings).verdict()
    if kernels not in BUILT_IN and not settings.saved:
        remember(verdict, file)
    return verdict


def unstarted(op: str, file: Path | None) -> Verdict:
    if file is None:
        return Verdict(op, TODO, f"There is no {op}.py; `hw init` adds it.")
    return Verdict(op, TODO, f"Line {todo_line(file)} still raises NotImplementedError.", str(file))


def progress(kernels: str = DEFAULT_FOLDER) -> Iterator[Verdict]:
    """Where each exercise stood at its last check. Nothing is run."""
    files = files_of(kernels) if kernels != DEFAULT_FOLDER or Path(kernels).exists() else dict.fromkeys(course())
    for op, file in files.items():
        status = TODO if file is None or todo_line(file) else remembered(file) or "UNCHECKED"
        yield Verdict(op, status, course()[op].idea if op in course() else "", str(file) if file else None)


def debug(name: str, kernels: str = DEFAULT_FOLDER, settings: Settings = DEFAULTS) -> Verdict:
    """Find the smallest failing case, and run it again in this process, where `print` and `breakpoint()` work."""
    files = files_of(kernels)
    op, *others = resolve([name], list(files))
    if others:
        raise UsageError("--debug takes one exercise")
    if (file := files[op]) is None or todo_line(file) or not has_triton():
        return check_one(op, kernels, file, settings)
    from hw_course.check.attempt import Attempts
    from hw_course.check.examine import Examination

    examination = Examination(kernels, op, file, settings)
    verdict = examination.verdict()
    if verdict.status in ("PASS", "FAIL"):
        question = examination.failing or examination.questions("cpu")[0]
        print(f"Running the case {question} here.", flush=True)
        Attempts(kernels, op).answer(question._replace(same_tensors=False))
    return verdict


def op_saved_in(file: Path) -> str:
    return load_call(file, torch.device("cpu"))[0]
