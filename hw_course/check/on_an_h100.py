"""What the speed track asks of a student's code. Like `Attempts`, this runs in the student's process.

A launcher may choose another kernel on an H100 than in the interpreter. The prediction is for that other kernel, so
that kernel's results must be checked too.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from hw_course.cases.table import Arguments
from hw_course.check.attempt import Attempts
from hw_course.check.exercise import Target
from hw_course.check.launcher_rules import LauncherWatch
from hw_course.check.reply import Fault, Reply
from hw_course.harness.op_workload import SCOPE, OpWorkload, choose_case
from hw_course.profile import Unpredictable
from hw_course.profile.chips import chip_named
from hw_course.profile.run import predict_op
from hw_kernels.cards import H100, assume
from hw_kernels.cpu.autotune import Choice, choosing
from hw_kernels.cpu.dispatch import tensors_in
from hw_kernels.cpu.waits import WaitSanitizer
from hw_kernels.plan import Plan
from hw_kernels.storage import storage_of
from scratch_reference import Op

# In a model, the previous launch may have written these arguments.
ACTIVATIONS = {"x", "residual", "q", "k", "v", "kv", "logits", "lengths"}
CACHES = {"keys", "values", "cache"}  # unless the op appends to them itself


class AttemptsOnAnH100(Attempts):
    sanitizer_kind = WaitSanitizer

    def predicted(self, target: Target, kernels: str, file: Path) -> Reply:
        """The prediction for any op of the folder, and the ops that it calls, as evidence. `file` is in that folder."""
        reply, workload = Reply(), OpWorkload(target.op, choose_case(target.op, target.case), torch.bfloat16)
        with self._noting_faults(reply):
            plan, arguments = Plan(kernels), workload.entry.blank_arguments(workload.case, workload.dtype)
            op = plan.bind(SCOPE, [target.op]).functions[target.op]
            watch = LauncherWatch(file, arguments, launch=lambda *args, **kwargs: None, poisons=False)
            with assume(H100), choosing(Choice()), watch.watching():
                op(*arguments)
            reply.violation, reply.evidence["called"] = watch.violation, dict(plan.calls.keys())
            try:
                prediction, floor_us = predict_op(workload, kernels, chip_named("h100"))
            except Unpredictable as error:
                reply.fault = Fault("unavailable", str(error))
            else:
                launches = [(each.kernel, float(each.time_us), each.dependent) for each in prediction.launches]
                reply.evidence |= {"launches": launches, "limit": prediction.limit, "floor_us": float(floor_us)}
        return self._guarded(reply)

    def _call(self, arguments: Arguments, watch: LauncherWatch) -> Any:
        """The op's activations, and the result of each of its parts, count as written by the previous launch."""

        def written(*tensors: Any) -> None:
            if watch.sanitizer:
                watch.sanitizer.stored = set(map(storage_of, tensors_in(*tensors)))

        def noted(part: Op) -> Callable[..., Any]:
            def run(*args: Any, **kwargs: Any) -> Any:
                result = part(*args, **kwargs)
                written(args[0] if result is None else result)  # a part that returns nothing has written its cache
                return result

            return watch.handed_in(run)

        unsafe = ACTIVATIONS if self.entry.writes else ACTIVATIONS | CACHES
        written(*(value for name, value in self.entry.named(arguments).items() if name in unsafe))
        return self.code(*arguments, **{name: noted(part) for name, part in self.parts.items()})
