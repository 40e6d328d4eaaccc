"""What marking asks of a kernel beyond the checker's cases. Like `Attempts`, it runs in the student's process."""

from dataclasses import replace
from typing import Any

from hw_course.cases.judge import outputs_of
from hw_course.check.attempt import Attempts, Question
from hw_course.check.launcher_rules import LauncherWatch
from hw_course.check.reply import Reply
from hw_course.grade.models import decode
from hw_course.harness.timing import RepeatedCalls
from hw_kernels.cpu.dispatch import tensors_in
from hw_kernels.plan import Plan


class MarkingAttempts(Attempts):
    def in_model(self, model: str, device: str) -> Reply:
        """The op alone is swapped, so no fusion hides it, and no other kernel can be blamed."""
        reply = Reply()
        with self._noting_faults(reply):
            reply.outputs = list(decode(model, Plan(f"{self.entry.op}={self.file.parent}"), device))
        return self._guarded(reply)

    def timed(self, question: Question) -> Reply:
        """The time, as `evidence["us"]`, and the outputs of one of the timed calls.

        That call gets the question's values only once the graph is recorded, so its result cannot be an old one.
        """
        reply = Reply()

        def watched(*arguments: Any) -> Any:
            watch = LauncherWatch(self.file, arguments, poisons=False)
            with watch.watching():
                result = self._call(arguments, watch)
            reply.violation = reply.violation or watch.violation
            return result

        with self._noting_faults(reply):
            sets = replace(question, seed=0).argument_sets()
            calls = RepeatedCalls(watched, sets)
            chosen = question.seed % len(sets)
            for old, new in zip(tensors_in(*sets[chosen]), tensors_in(*question.arguments()), strict=True):
                old.copy_(new)
            reply.evidence["us"] = calls.time().us
            self._note_values(reply, outputs_of(self.entry, calls.results[chosen], sets[chosen]))
        return self._guarded(reply)
