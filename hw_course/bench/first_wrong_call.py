"""When a model's output is wrong, find the first call whose result differs from the reference's on the same inputs."""

from pathlib import Path
from shlex import join
from typing import Any

from torch import Tensor

from hw_course.cases import TABLE
from hw_course.cases.judge import copies, is_right, outputs_of
from hw_course.cases.table import FROM_A_MODEL, Arguments, working_dtype
from hw_course.check.saved import save_call
from hw_course.harness.model_workload import ModelWorkload
from hw_kernels.backends import BUILT_IN
from hw_kernels.errors import KernelError
from hw_kernels.plan import Plan, Slot
from scratch_reference import Op

FOLDER = Path("hw_failures")


class WrongCall(BaseException):
    """Not an `Exception`, so that no `except Exception` in a student's layer can catch it."""

    def __init__(self, slot: Slot, arguments: Arguments) -> None:
        self.slot, self.arguments = slot, arguments


def find_first_wrong_call(workload: ModelWorkload, kernels: str) -> dict[str, str] | None:
    """Run again, and check each call. A layer's parts return before the layer does, so a wrong part is found first."""
    checked_backends = Plan(kernels).folders or BUILT_IN.keys()

    def watcher(slot: Slot, op: Op) -> Op:
        return checked_against_reference(slot, op) if slot.backend in checked_backends else op

    try:
        workload.run(workload.build(workload.weights, Plan(kernels, watcher)))
    except WrongCall as call:
        slot = call.slot
        file = FOLDER / f"{slot.scope}.{slot.op}.pt"
        save_call(file, slot.op, call.arguments)
        replay = join(["hw", "check", "--kernels", slot.backend, "--replay", str(file)])
        return {"scope": slot.scope, "op": slot.op, "inputs": str(file), "replay": replay}
    return None


def checked_against_reference(slot: Slot, op: Op) -> Op:
    entry = TABLE[slot.op]

    def checked(*args: Any, **kwargs: Any) -> Any:
        arguments = entry.positional(*args, **kwargs)
        before, tolerance = copies(arguments), entry.tolerance(FROM_A_MODEL, working_dtype(arguments))
        try:
            result = op(*args, **kwargs)
            if is_right(entry, outputs_of(entry, result, arguments), before, tolerance):
                return result
        except KernelError:
            pass
        for now, then in zip(arguments, before, strict=True):
            if isinstance(now, Tensor) and not now.equal(then):
                now.copy_(then)  # the copies have the values, but only the originals have the strides
        raise WrongCall(slot, arguments)

    return checked
