"""When a model's output is wrong, find the first call that is: one that departs from the reference on its inputs."""

from pathlib import Path
from shlex import join
from typing import Any

from torch import Tensor

from hw_course.bench.tasks import Task
from hw_course.cases import TABLE
from hw_course.cases.judge import copies, is_right, outputs_of
from hw_course.cases.table import FROM_A_MODEL, Arguments, working_dtype
from hw_course.check.saved import save_call
from hw_kernels.backends import BUILT_IN, KernelError
from hw_kernels.plan import Plan, Slot
from scratch_reference import Op

FOLDER = Path("hw_failures")


class Departure(BaseException):
    """Not an `Exception`, so that it passes through a student's layer as it is."""

    def __init__(self, slot: Slot, arguments: Arguments) -> None:
        self.slot, self.arguments = slot, arguments


def find_culprit(task: Task, kernels: str) -> dict[str, str] | None:
    """Run again, holding each call to the reference. A layer's parts return before it does, and so are blamed first."""
    suspects = Plan(kernels).folders or BUILT_IN.keys()

    def watcher(slot: Slot, op: Op) -> Op:
        return held_to_reference(slot, op) if slot.backend in suspects else op

    try:
        task.run(task.build(task.weights, Plan(kernels, watcher)), lambda session, step: None)
    except Departure as departure:
        slot = departure.slot
        file = FOLDER / f"{slot.scope}.{slot.op}.pt"
        save_call(file, slot.op, departure.arguments)
        replay = join(["hw", "check", "--kernels", slot.backend, "--replay", str(file)])
        return {"scope": slot.scope, "op": slot.op, "inputs": str(file), "replay": replay}
    return None


def held_to_reference(slot: Slot, op: Op) -> Op:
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
        raise Departure(slot, arguments)

    return checked
