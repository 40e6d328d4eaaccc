"""A profile, worded for a person."""

from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby

from hw_course.profile.prediction import PredictedLaunch, Prediction
from hw_course.profile.run import Profile
from hw_course.reports.document import Column, Document, LabelledLines, Part, Span, Table
from hw_course.reports.units import microseconds, share, size

WORTH_TRYING = 1.05


def profile_document(profile: Profile) -> Document:
    worst = Prediction(profile.card, profile.rows).worst
    shapes = ", ".join(map(str, profile.shapes))
    return Document(
        title=f"{profile.op} from {profile.kernels}: a prediction for the {profile.card}",
        notes=[
            f"The case is '{profile.case}', in {profile.dtype}. Its inputs have the shapes {shapes}.",
            *profile.notes,
        ],
        parts=[LabelledLines("Time", list(times(profile))), launch_table(profile.rows, worst), *diagnosis(worst)],
        conclusions=[thing_to_try(profile, worst)],
    )


def times(profile: Profile) -> Iterator[tuple[str, str]]:
    yield "predicted", microseconds(profile.time_us)
    if profile.wrong:
        yield "measured", f"The result on the GPU is wrong, so it was not timed. Run `hw check {profile.op}`."
    elif profile.measured_us:
        yield "measured", f"{microseconds(profile.measured_us)}, on this machine's {profile.machine['device']}"
    reached = share(min(1, profile.floor_us / profile.time_us))
    least = "the least that the card's bandwidth and arithmetic allow"
    yield "floor", f"{microseconds(profile.floor_us)}, {least}. That is {reached} of the predicted time."


def launch_table(launches: list[PredictedLaunch], worst: PredictedLaunch) -> Table:
    """PyTorch may launch hundreds of kernels for one op, so those that follow each other share a row."""
    rows: list[PredictedLaunch] = []
    for in_pytorch, group in groupby(launches, lambda launch: launch.grid is None):
        run = list(group)
        if in_pytorch and len(run) > 3:
            together = Prediction("", run)
            run = [replace(together.worst, kernel=f"torch: {len(run)} kernels", time_us=together.time_us)]
        rows += run
    columns = [
        Column("launch", "kernel", is_label=True),
        Column("predicted time", "time_us", microseconds),
        Column("limit", "limit", is_label=True),
        Column("grid", "grid", grid_name),
        Column("warps", "warps"),
        Column("registers", "registers"),
        Column("spilled", "spilled_bytes", size),
        Column("shared memory", "shared_bytes", size),
        Column("tensor cores", "tensor_cores", lambda used: "yes" if used else "no"),
    ]
    return Table(rows, columns, marked=worst if len(rows) > 1 else None)


def grid_name(grid: list[int]) -> str:
    axes = max((axis + 1 for axis, programs in enumerate(grid) if programs > 1), default=1)
    return " × ".join(f"{programs:,}" for programs in grid[:axes])


def diagnosis(launch: PredictedLaunch) -> Iterator[Part]:
    yield Span(f"\nThe limit of {launch.kernel}: {launch.limit}", "strong")
    yield Span(launch.seen)
    if launch.line:
        yield Span(f"  {launch.line}  {launch.source}", "warning")
    if launch.picture:
        yield Span("\n".join(["", *launch.picture]))


def thing_to_try(profile: Profile, launch: PredictedLaunch) -> str:
    after_us = max(profile.floor_us, profile.time_us - launch.time_us + launch.time_after_us)
    if (gain := profile.time_us / after_us) < WORTH_TRYING:
        return f"Try this: {launch.remedy} For this op alone, the predicted gain is under 5%."
    return f"Try this: {launch.remedy} Predicted gain: up to {gain:.1f}×, to {microseconds(after_us)}."
