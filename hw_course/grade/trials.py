"""What marking asks of a kernel beyond the checker's cases. Like `Attempts`, it runs in the student's process."""

import statistics
from typing import Any

import torch

from hw_course.bench.workload import Workload, rehearse, time_rounds
from hw_course.cases.judge import outputs_of
from hw_course.check.attempt import Answer, Attempts, Question
from hw_course.check.conduct import Conduct
from hw_course.grade.models import decode
from hw_kernels.cpu.dispatch import tensors_in
from hw_kernels.plan import Plan


class Trials(Attempts):
    def in_model(self, model: str, device: str) -> dict[str, Any]:
        """The op alone is swapped, so no fusion hides it, and no other kernel can be blamed."""
        answer = Answer()
        with self._noting_faults(answer):
            answer.outputs = list(decode(model, Plan(f"{self.entry.op}={self.file.parent}"), device))
        return self._reply(answer)

    def timed(self, question: Question) -> dict[str, Any]:
        """The time, as `evidence["us"]`, and the outputs of one of the timed calls.

        That call gets the question's values only once the graph is recorded, so its result cannot be an old one.
        """
        answer = Answer()

        def watched(*arguments: Any) -> Any:
            conduct = Conduct(self.file, arguments, None, poisons=False)
            with conduct.watching():
                result = self._call(arguments, conduct)
            answer.breach = answer.breach or conduct.breach
            return result

        with self._noting_faults(answer):
            sets = Workload(question.op, question.case, torch.device(question.device), question.dtype).sets()
            again, results = rehearse(watched, sets)
            chosen = question.seed % len(sets)
            for old, new in zip(tensors_in(*sets[chosen]), tensors_in(*question.arguments()), strict=True):
                old.copy_(new)
            answer.evidence["us"] = statistics.median(time_rounds(again, len(results)))
            self._note_values(answer, outputs_of(self.entry, results[chosen], sets[chosen]))
        return self._reply(answer)
