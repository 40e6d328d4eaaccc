"""Examinations for the languages that Triton's interpreter cannot run. They use the same cases and tolerances."""

from dataclasses import replace

from hw_course.check.examine import Examination, one_at_a_time_on_the_gpu
from hw_course.check.reply import Fault
from hw_course.check.verdict import UNAVAILABLE, Verdict


class CompiledExamination(Examination):
    """Gluon, CUDA C and cuTile compile anywhere, but their values can be seen only on a GPU."""

    def examine(self) -> Verdict:
        if failure := self._compiled():
            return failure
        if not self.settings.use_gpu:
            message = f"It compiles for sm_{self.settings.target.capability}, but only a GPU can run it."
            return Verdict(self.op, UNAVAILABLE, message, str(self.file), details=self.notes)
        small = self.questions("cuda")
        questions = [*small, *(replace(small[-1], case=case) for case in self.entry.model_cases)]
        with one_at_a_time_on_the_gpu:
            failure = self._run_cases(questions) or self._repeated(questions[0])
        return failure or self._passed(f"{len(questions)} cases on the GPU; loads and stores were not checked.")

    def run_here(self) -> None:
        if self.failing:  # a passing case cannot be interpreted
            super().run_here()

    def _not_compiled(self, where: str, fault: Fault) -> Verdict:
        return replace(super()._not_compiled(where, fault), advice=None)  # the advice is about Triton


class ExaminationByValues(Examination):
    """Pallas and MLX work on their own arrays, which the checker cannot watch. So only the outputs are checked."""

    def examine(self) -> Verdict:
        small = self.questions("cpu")
        questions = [*small, *(replace(small[0], case=case) for case in self.entry.cases if case.large)]
        return self._run_cases(questions) or self._passed(f"{len(questions)} cases, by their values alone.")
