"""Run the checker on the student's files that a plan puts into a model.

One short run of a model cannot show that a kernel is right: its inputs may never reach the bug.
"""

from collections.abc import Callable, Sequence
from shlex import join
from typing import NamedTuple

from hw_course.check.run import check_files, with_name
from hw_course.check.settings import Settings
from hw_course.check.verdict import FAIL, LOAD_ERROR, Verdict, has_passed
from hw_kernels.backends import open_backend
from hw_kernels.files import DEFAULT_FOLDER, POLICIES
from hw_kernels.plan import Ops, Plan
from scratch_reference import OPS


class FailedKernel(NamedTuple):
    folder: str
    verdict: Verdict

    @property
    def op(self) -> str:
        return self.verdict.name

    @property
    def command(self) -> str:
        return join(["hw", "check", self.op, *(() if self.folder == DEFAULT_FOLDER else ("--kernels", self.folder))])

    def is_in(self, tables: Sequence[Ops]) -> bool:
        return any(self.op in table.slots and table.slots[self.op].backend == self.folder for table in tables)

    def __str__(self) -> str:
        failure = f"{self.op}.py fails `{self.command}`"
        if self.verdict.stopped:
            return f"{failure} ({self.verdict.seen.rstrip('.')})"
        return f"{failure} (likely mistake: {self.verdict.mistake})" if self.verdict.mistake else failure


def failed_kernels(plan: Plan, tables: Sequence[Ops], device: str, stage: Callable[[str], None]) -> list[FailedKernel]:
    """Check each of the student's files in these tables, unless it has passed since it was last changed."""
    used = {(slot.backend, slot.op) for table in tables for slot in table.slots.values()}
    settings, failed = Settings(device), []
    for folder in sorted(plan.folders):
        backend = open_backend(folder)
        files = {op: (backend.files | backend.policies)[op] for op in (*OPS, *POLICIES) if (folder, op) in used}
        if unchecked := {op: file for op, file in files.items() if not has_passed(file, settings.use_gpu)}:
            stage(f"Checking {', '.join(unchecked)} in {folder}")
            verdicts = check_files(unchecked, folder, settings)
            failed += [FailedKernel(folder, with_name(each)) for each in verdicts if each.status in (FAIL, LOAD_ERROR)]
    return failed
