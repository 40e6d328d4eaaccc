"""The tile sweep, as a function that a notebook can call."""

import shlex
from collections.abc import Callable, Iterator
from contextlib import closing

import torch

from hw_course.bench.machine import ceilings, describe_machine
from hw_course.bench.ops import shapes_of
from hw_course.cases import TABLE, Case
from hw_course.check.settings import Settings
from hw_course.sweep.configs import Space
from hw_course.sweep.result import ERROR, OK, Config, Outcome, Sweep
from hw_course.sweep.trial import Subject
from hw_course.sweep.worker import Worker
from hw_kernels.errors import UsageError, UserError, suggest
from hw_kernels.files import DEFAULT_FOLDER
from hw_llm_decode.loading import choose_device, choose_dtype, dtype_name

NEIGHBOURS = Space()


def sweep_tiles(
    op: str,
    kernels: str = DEFAULT_FOLDER,
    space: Space = NEIGHBOURS,
    *,
    case: str | None = None,
    card: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    seconds: float = 120,
    command: str | None = None,
    stage: Callable[[str], None] = lambda name: None,
) -> Sweep:
    """Try `op` from the backend `kernels` as it is written, then in each config of `space`, for `seconds` at most.

    On a GPU, each config that is right is timed. Without one, each is compiled for `card`, such as "sm_90".
    """
    subject = choose_subject(op, kernels, case, card, device, dtype)
    with closing(Worker(subject, seconds)) as worker:
        stage(f"{op} as it is written")
        present = worker.outcome(Config())
        if present.status == ERROR:
            raise UserError(f"{op} cannot be swept, since it fails as it is written: {present.reason}")
        if not present.launched:
            raise UsageError(f"{op} in {kernels} launches no kernel of its own, so there is nothing to sweep")

        rows, configs = [present], space.around(present.config, TABLE[op].dots)
        if len(present.launched) == 1:  # of several kernels, each may have had warps and stages of its own
            configs = [config for config in configs if config != present.config]
        for number, config in enumerate(configs, 1):
            stage(f"{number} of {len(configs)}: {config}")
            rows.append(worker.outcome(config))

    return Sweep(
        machine=describe_machine(subject.device, subject.dtype),
        command=command or shlex.join(["hw", "sweep", op, "--kernels", kernels]),
        op=op,
        kernels=kernels,
        case=subject.case.name,
        shapes=shapes_of(TABLE[op].blank_arguments(subject.case, subject.dtype)),
        dtype=dtype_name(subject.dtype),
        card=subject.card.name,
        timed=subject.ceilings is not None,
        notes=list(notes(subject, present)),
        rows=sorted(rows, key=lambda row: (row.status != OK, row.time_us or 0)),
    )


def choose_subject(
    op: str, kernels: str, case: str | None, card: str | None, device: str | None, dtype: str | None
) -> Subject:
    if op not in TABLE:
        raise UsageError(f"there is no op '{op}'; {suggest(op, TABLE, '`hw check --list` has them all')}")
    chosen, settings, where = choose_case(op, case), Settings(device, card), choose_device(device)
    if not settings.use_gpu:
        kind = choose_dtype(dtype, where) if dtype else torch.bfloat16
        return Subject(op, kernels, chosen, kind, where, settings.target, None)
    if card:
        raise UsageError("a GPU times only itself; to compile for another --card, add --device cpu")
    kind = choose_dtype(dtype, where)
    return Subject(op, kernels, chosen, kind, where, settings.target, ceilings(where, kind))


def choose_case(op: str, name: str | None) -> Case:
    """By default the first at a model's size, and if it can be, no decode step: that has few rows to tile."""
    cases = {case.name: case for case in TABLE[op].cases}
    large = [case for case in cases.values() if case.model_sized]
    if name is None:
        return min(large, key=lambda case: (case.benchmark_only, case.decode))
    if name not in cases:
        raise UsageError(f"{op} has no case '{name}'; choose from {', '.join(repr(case.name) for case in large)}")
    return cases[name]


def notes(subject: Subject, present: Outcome) -> Iterator[str]:
    if subject.ceilings is None:
        yield "There are no times: that takes a GPU, and an interpreter's time is no measure of one."
        yield (
            f"Each config was compiled for the {subject.card.name}, "
            f"and checked in the interpreter on the case '{subject.interpreted_case.name}'."
        )
    if not present.config.blocks:
        yield "The launcher takes no block size from `tiles`, so its blocks stay as they are."
    if len(present.launched) > 1:
        yield f"A config applies to all of {', '.join(present.launched)}. The present one shown is the first kernel's."
