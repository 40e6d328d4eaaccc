"""The child's side of the search: put edited functions in place of the student's, and run one case.

The edits exist only in this process's memory. Nothing here can change a verdict's status, so the child judges them.
"""

import ast
import inspect

import torch

from hw_course.cases.judge import wrong_elements
from hw_course.check.attempt import Attempts
from hw_course.check.diagnose import violation_in
from hw_course.check.exercise import Exercise
from hw_course.check.marking import Marked
from hw_course.check.other_tiles import is_excused
from hw_course.check.reply import Reply
from hw_course.check.verdict import Lead
from hw_kernels.cpu.expressions import Trace
from hw_kernels.cpu.interpreter import redefine

RIGHT = 1.0


class Trials(Attempts):
    def __init__(self, exercise: Exercise, lead: Lead) -> None:
        torch.set_num_threads(1)
        super().__init__(lead.kernels, exercise)
        self.code, self.harness_change = inspect.unwrap(self.code), lambda: None
        self.marks, self.source = [Marked(question, Reply()) for question in lead.questions], ""

    def run(self, source: str, case: int, trace: Trace | None) -> tuple[float, Trace | None]:
        """The score is RIGHT; or from 0 up, for values that are nearer and nearer; or below 0, for a fault."""
        if trace or source != self.source:
            tree, namespace, self.source = ast.parse(source), self.code.__globals__, ""
            if trace:
                trace.put_into(tree, namespace)
            for function in (each for each in tree.body if isinstance(each, ast.FunctionDef)):
                redefine(namespace[function.name], function)
            self.source = "" if trace else source

        self.earlier_outputs.clear()
        marked = self.marks[case].with_reply(reply := self.answer(self.marks[case].question))
        if is_excused(marked) or (marked.right and not violation_in(marked)):
            return RIGHT, trace
        if reply.fault or marked.misfit or marked.right:
            return -1 / (1 + reply.evidence["bytes_moved"]) ** 0.1, trace  # a later fault is a little better
        pairs = zip(marked.actual, marked.expected, strict=True)
        wrong = [*marked.wrong, *(wrong_elements(*pair, tolerance) for pair in pairs for tolerance in (0.1, 0.5))]
        return 1 - torch.cat([each.flatten() for each in wrong]).float().mean().item(), trace


def gain(old: float, new: float) -> float:
    """How much of the way to RIGHT a new score has come. To get past one fault, and reach another, counts as half."""
    if new < 0:
        return 0.5 if new > old else 0
    return (new - max(old, 0)) / (RIGHT - max(old, 0))
