"""Run the file that has an instructor's reference, cases and likely mistakes, and refuse it if it cannot work."""

import pickle
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from runpy import run_path

import torch
from torch import Tensor

from hw_course.cases import TABLE, Call, Case, OpCases
from hw_course.cases.judge import copies, reference_outputs
from hw_course.check.tilings import SMALLEST
from hw_kernels.errors import UserError, suggest
from hw_kernels.files import locate

PACKAGED_OPS = frozenset(TABLE)


@cache
def load_cases(file: Path, advised: frozenset[str]) -> OpCases:
    """`advised` names the mistakes that the exercise has advice on."""
    op = file.stem
    if op in PACKAGED_OPS:
        raise UserError(f"{file}: the course already has an op '{op}'; choose another name")
    try:
        run_path(str(file))
        problem = next(problems(op, advised), None)
    except Exception as error:
        site = locate(error, file.parent)
        raise UserError(f"{file.parent}/{site}" if site else f"{file}: {type(error).__name__}: {error}") from error
    if problem:
        raise UserError(f"{file}: {problem}")
    return TABLE[op]


def problems(op: str, advised: frozenset[str]) -> Iterator[str]:
    """Take only the first problem: each test assumes that the earlier tests passed."""
    if op not in TABLE:
        yield f"it needs a function `{op}`, and `@cases(..., reference={op})` above the function that builds the inputs"
    entry = TABLE[op]
    if not (len(entry.cases) > 2 and entry.cases[0].small and entry.cases[1].small and entry.model_cases):
        yield "the cases must start with two small ones, and have a `model(...)` to compile and to time"
    for case in entry.cases:
        pickle.dumps(case)  # it is sent to the student's process
        arguments = entry.blank_arguments(case, torch.float32)
        if not (isinstance(arguments, tuple) and arguments and isinstance(arguments[0], Tensor)):
            yield f"`{entry.build.__name__}` must return a tuple of arguments, with a tensor first"
        for name in mistakes_on(entry, case):
            if name not in advised:
                hint = suggest(name, advised, f"add it under [advice] in {op}.toml")
                yield f"there is no advice on the mistake '{name}'; {hint}"


def mistakes_on(entry: OpCases, case: Case) -> Iterator[str]:
    """Run the reference and the finders now. Otherwise an error in them would first show when a student fails."""
    if case.reveals:
        yield case.reveals
    if case.small:
        arguments = entry.arguments(case, torch.float32, torch.device("cpu"))
        given = entry.named(copies(arguments, torch.float64))
        outputs = reference_outputs(entry, arguments)
        call = Call(entry, case, given, outputs, not_finite=True, blocks=[SMALLEST], matches=lambda outputs: False)
        yield from (mistake.name for finder in entry.mistakes for mistake in finder(call))
