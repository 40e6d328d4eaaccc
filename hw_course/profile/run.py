"""`hw profile`, as a function that a notebook can call."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import torch

from hw_course.cases.costs import least_work
from hw_course.check.verdict import PASS, remembered
from hw_course.harness.child import Child, ignore
from hw_course.harness.machine import describe_machine
from hw_course.harness.op_workload import SCOPE, OpWorkload, choose_case
from hw_course.profile import predict
from hw_course.profile.chips import CHIPS, Chip, chip_named
from hw_course.profile.prediction import PredictedLaunch, Prediction
from hw_course.profile.pytorch import PyTorchKernels
from hw_course.reports.report import Report
from hw_kernels.backends import open_backend
from hw_kernels.cpu.dispatch import lacks_fp8
from hw_kernels.errors import UnavailableError
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.loading import choose_device, choose_dtype, dtype_name
from scratch_reference import all_parts


@dataclass
class Profile(Report[PredictedLaunch]):
    """A row for each launch of one call. docs/profile.md defines each field."""

    op: str
    kernels: str
    case: str
    shapes: list[list[int]]
    dtype: str
    card: str
    time_us: float  # predicted
    limit: str
    floor_us: float
    notes: list[str]
    predicted: bool = True
    measured_us: float | None = None  # on this machine's GPU, if the result was right
    wrong: bool | None = None  # whether the measured call gave a wrong result

    @property
    def exit_code(self) -> int:
        return int(bool(self.wrong))


def profile(
    op: str,
    kernels: str = DEFAULT_FOLDER,
    *,
    card: str | None = None,
    case: str | None = None,
    device: str | None = None,
    dtype: str | None = None,
    seconds: float = 120,
    stage: Callable[[str], None] = ignore,
) -> Profile:
    """Predict the time of one call of `op` at a model's size. On a GPU, also measure it."""
    chosen, where = choose_case(op, case), choose_device(device)
    chip = chip_named(card or default_card(where))
    workload = OpWorkload(op, chosen, choose_dtype(dtype, where) if dtype else chip.card.half)
    if workload.entry.needs_fp8 and (reason := lacks_fp8(chip.card)):
        raise UnavailableError(reason)
    measured_us = wrong = None
    with Child() as child:
        stage(f"Predicting {op} for the {chip.card.name}")
        prediction, floor_us = child.call(predict_op, workload, kernels, chip, seconds=seconds)
        if where.type == "cuda":
            stage(f"Measuring {op}")
            measured_us, wrong = child.call(measure_op, replace(workload, device=str(where)), kernels, seconds=seconds)
    return Profile(
        machine=describe_machine(where, workload.dtype),
        rows=[replace(launch, work=None) for launch in prediction.launches],
        op=op,
        kernels=kernels,
        case=chosen.name,
        shapes=workload.shapes,
        dtype=dtype_name(workload.dtype),
        card=chip.card.name,
        time_us=prediction.time_us,
        limit=prediction.limit,
        floor_us=floor_us,
        notes=[chip.source, *prediction.doubts, *notes(workload, kernels, checked=wrong is not None)],
        measured_us=measured_us,
        wrong=wrong,
    )


def default_card(device: torch.device) -> str:
    """This machine's GPU, if the predictor knows it, and otherwise the H100."""
    installed = torch.cuda.get_device_name(device) if device.type == "cuda" else ""
    return next((name for name, chip in CHIPS.items() if f" {chip.card.name}" in installed), "h100")


def bind(op: str, kernels: str) -> Ops:
    """A fusion takes its parts from the same backend, and needs no file of its own."""
    needs_no_file = all_parts(op) and op not in open_backend(kernels).provided
    return Plan(kernels if needs_no_file else f"{kernels},{op}={kernels}").bind(SCOPE, [op])


def predict_op(workload: OpWorkload, kernels: str, chip: Chip) -> tuple[Prediction, float]:
    """The prediction, and the floor in microseconds."""
    arguments = workload.entry.blank_arguments(workload.case, workload.dtype)
    prediction = predict(bind(workload.op, kernels).functions[workload.op], *arguments, card=chip.card.name)
    with PyTorchKernels(note=ignore, before=ignore):  # so that the reference does not compute its large products
        nbytes, flops = least_work(workload.op, arguments)
    if workload.entry.flops_by_shape:
        flops = workload.entry.flops_by_shape(*arguments)
    return prediction, 1e3 * chip.ceilings.floor_ms(nbytes, flops, arguments[0])


def measure_op(workload: OpWorkload, kernels: str) -> tuple[Any, bool]:
    table = bind(workload.op, kernels)
    timing, right = workload.time(table.functions[workload.op], graphed=not table.waiting_ops)
    return timing.us if right else None, not right


def notes(workload: OpWorkload, kernels: str, checked: bool) -> Iterator[str]:
    backend = open_backend(kernels)
    file = backend.files.get(workload.op)
    if backend.is_folder and file and not checked and remembered(file) != PASS:
        yield f"This version has not passed `hw check {workload.op}`, and a prediction does not look at results."
    if others := [each.name for each in workload.entry.cases if each.model_sized and each.name != workload.case.name]:
        yield f"--case also takes {', '.join(map(repr, others))}."
