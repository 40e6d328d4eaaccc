"""The tile sweep, as a function that a notebook can call."""

import math
import shlex
from collections.abc import Callable, Iterator
from functools import partial

from hw_course.cases import TABLE
from hw_course.harness.child import Child, ignore
from hw_course.harness.machine import ceilings, describe_machine
from hw_course.harness.op_workload import OpWorkload, choose_case
from hw_course.profile.chips import Chip, chip_named
from hw_course.sweep.configs import Space
from hw_course.sweep.result import ERROR, OK, Config, Outcome, Sweep
from hw_course.sweep.trial import PredictedTrials, TimedTrials, Trials, interpreted_case
from hw_kernels.cards import installed_card
from hw_kernels.errors import KernelError, UsageError, UserError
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

    On a GPU, each config that is right is timed. Without one, its time is predicted for `card`, such as "h100".
    """
    chosen, chip, where = choose_case(op, case), chip_named(card or "rtx4090"), choose_device(device)
    on_gpu = where.type == "cuda"
    if card and on_gpu:
        raise UsageError("a GPU times only itself; to predict for another --card, add --device cpu")
    kind = choose_dtype(dtype, where) if dtype or on_gpu else chip.card.half
    workload, limits = OpWorkload(op, chosen, kind, device=str(where)), ceilings(where, kind)
    setup: Callable[[], Trials] = partial(PredictedTrials, workload, kernels, chip.card)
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
        rows=sorted(rows, key=lambda row: (row.status != OK, row.ranked_us or math.inf)),
        command=command or shlex.join(["hw", "sweep", op, "--kernels", kernels]),
        op=op,
        kernels=kernels,
        case=chosen.name,
        shapes=workload.shapes,
        dtype=dtype_name(kind),
        card=(installed_card(where) if on_gpu else chip.card).name,
        timed=limits is not None,
        notes=list(notes(workload, chip, present)),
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


def notes(workload: OpWorkload, chip: Chip, present: Outcome) -> Iterator[str]:
    if workload.device == "cpu":
        yield f"Every time is a prediction, and is not measured. {chip.source}"
        yield (
            f"Each config was compiled for the {chip.card.name}, "
            f"and checked in the interpreter on the case '{interpreted_case(workload).name}'."
        )
    if not present.config.blocks:
        yield "The launcher takes no block size from `tiles`, so its blocks stay as they are."
    if len(present.launched) > 1:
        yield f"A config applies to all of {', '.join(present.launched)}. The present one shown is the first kernel's."
