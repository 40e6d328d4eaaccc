"""The tile sweep, as a function that a notebook can call."""

import shlex
from collections.abc import Callable, Iterator
from functools import partial

import torch

from hw_course.cases import TABLE, Case
from hw_course.check.settings import Settings
from hw_course.harness.child import Child, ignore
from hw_course.harness.machine import ceilings, describe_machine
from hw_course.harness.op_workload import OpWorkload
from hw_course.sweep.configs import Space
from hw_course.sweep.result import ERROR, OK, Config, Outcome, Sweep
from hw_course.sweep.trial import CompiledTrials, TimedTrials, Trials, interpreted_case
from hw_kernels.cards import Card
from hw_kernels.errors import KernelError, UsageError, UserError, suggest
from hw_kernels.files import DEFAULT_FOLDER
from hw_llm_decode.loading import choose_device, choose_dtype, dtype_name

NEIGHBOURS = Space()
LOAD_SECONDS = 60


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
    stage: Callable[[str], None] = ignore,
) -> Sweep:
    """Try `op` from the backend `kernels` as it is written, then in each config of `space`, for `seconds` at most.

    On a GPU, each config that is right is timed. Without one, each is compiled for `card`, such as "sm_90".
    """
    if op not in TABLE:
        raise UsageError(f"there is no op '{op}'; {suggest(op, TABLE, '`hw check --list` has them all')}")
    chosen, settings, where = choose_case(op, case), Settings(device, card), choose_device(device)
    if card and settings.use_gpu:
        raise UsageError("a GPU times only itself; to compile for another --card, add --device cpu")
    kind = choose_dtype(dtype, where) if dtype or settings.use_gpu else torch.bfloat16
    workload, limits, target = OpWorkload(op, chosen, kind, device=str(where)), ceilings(where, kind), settings.target
    setup: Callable[[], Trials] = partial(CompiledTrials, workload, kernels, target)
    if limits:
        setup = partial(TimedTrials, workload, kernels, limits)

    with Child(setup) as child:
        stage(f"{op} as it is written")
        present = try_config(child, Config(), seconds)
        if present.status == ERROR:
            raise UserError(f"{op} cannot be swept, since it fails as it is written: {present.reason}")
        if not present.launched:
            raise UsageError(f"{op} in {kernels} launches no kernel of its own, so there is nothing to sweep")

        rows, configs = [present], space.around(present.config, TABLE[op].dots)
        if len(present.launched) == 1:  # with several kernels, each kernel may have had its own warps and stages
            configs = [config for config in configs if config != present.config]
        for number, config in enumerate(configs, 1):
            stage(f"{number} of {len(configs)}: {config}")
            rows.append(try_config(child, config, seconds))

    return Sweep(
        machine=describe_machine(where, kind),
        rows=sorted(rows, key=lambda row: (row.status != OK, row.time_us or 0)),
        command=command or shlex.join(["hw", "sweep", op, "--kernels", kernels]),
        op=op,
        kernels=kernels,
        case=chosen.name,
        shapes=workload.shapes,
        dtype=dtype_name(kind),
        card=target.name,
        timed=limits is not None,
        notes=list(notes(workload, target, present)),
    )


def try_config(child: Child, config: Config, seconds: float) -> Outcome:
    """After an error the child is replaced, because a stray write ruins a process's GPU context."""
    child.start(max(seconds, LOAD_SECONDS))
    try:
        outcome = child.call(Trials.outcome, config, seconds=seconds)
    except KernelError as error:
        outcome = Outcome(config, status=ERROR, reason=str(error))
    if outcome.status == ERROR:
        child.close()
    return outcome


def choose_case(op: str, name: str | None) -> Case:
    """By default, the first case at a model's size. A decode step comes last, because it has few rows to tile."""
    cases = {case.name: case for case in TABLE[op].cases}
    large = [case for case in cases.values() if case.model_sized]
    if name is None:
        return min(large, key=lambda case: (case.benchmark_only, case.decode))
    if name not in cases:
        raise UsageError(f"{op} has no case '{name}'; choose from {', '.join(repr(case.name) for case in large)}")
    return cases[name]


def notes(workload: OpWorkload, card: Card, present: Outcome) -> Iterator[str]:
    if workload.device == "cpu":
        yield "There are no times: that takes a GPU, and an interpreter's time is no measure of one."
        yield (
            f"Each config was compiled for the {card.name}, "
            f"and checked in the interpreter on the case '{interpreted_case(workload).name}'."
        )
    if not present.config.blocks:
        yield "The launcher takes no block size from `tiles`, so its blocks stay as they are."
    if len(present.launched) > 1:
        yield f"A config applies to all of {', '.join(present.launched)}. The present one shown is the first kernel's."
