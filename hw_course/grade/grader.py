"""Mark each student once, however often a run is stopped and started."""

import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass
from importlib import import_module
from threading import Event

from hw_course.check.run import import_the_kernel_checker
from hw_course.grade.gradebook import StudentRow, scored
from hw_course.grade.listing import Refused, cut_short, readable, some
from hw_course.grade.records import Record, Records, digest_of
from hw_course.grade.submissions import Submission
from hw_course.grade.syllabus import Syllabus
from hw_course.grade.work import Work
from hw_course.harness.child import kill_all_children
from hw_kernels.errors import UserError, first_line


@dataclass(frozen=True)
class Grader:
    """All that a thread here, or a task on a cluster, needs to mark a student."""

    syllabus: Syllabus
    records: Records
    device: str

    def record(self, name: str, work: Work) -> Record | None:
        return self.records.current(name, digest_of(work.files, self.syllabus))

    def set_aside_damaged(self, submission: Submission) -> str | None:
        """If the student's record cannot be used, put it out of the way, and return a note on it."""
        try:
            work = submission.work(self.syllabus.modules)
            record = self.record(submission.name, work)
            if not record or sorted(mark.name for mark in record.marks) == sorted(self.syllabus.exercises):
                return None
            cause = "it does not have one mark for each exercise"
        except Refused:
            return None
        except UserError as error:
            cause = str(error)
        self.records.set_aside(submission.name, digest_of(work.files, self.syllabus))
        return f"The record of {submission.name} was damaged ({cause}), so it was set aside, to mark them again."

    def is_enough(self, marked: Record | StudentRow | None) -> bool:
        """A GPU's marks have all that a CPU's would."""
        return marked is not None and bool(marked.marks) and (marked.gpu is not None or self.device == "cpu")

    def is_waiting(self, submission: Submission) -> bool:
        try:
            return not self.is_enough(self.record(submission.name, submission.work(self.syllabus.modules)))
        except Refused:
            return False

    def mark(self, submission: Submission, stopping: Event) -> None:
        from hw_course.check.settings import Settings
        from hw_course.grade.marking import mark_files

        with self.records.claim(submission.name):
            start, work, marks = time.monotonic(), submission.work(self.syllabus.modules), []
            if stopping.is_set() or self.is_enough(self.record(submission.name, work)):  # by another run, maybe
                return
            for mark in mark_files(work.files, self.syllabus, self.device):
                if stopping.is_set():
                    return
                marks.append(mark)
            card, seconds = Settings(self.device).gpu, round(time.monotonic() - start, 1)
            record = Record(card.name if card else None, seconds, marks)
            self.records.save(submission.name, digest_of(work.files, self.syllabus), record)

    def mark_all(
        self, submissions: Sequence[Submission], jobs: int = 1, report: Callable[[int], None] = lambda done: None
    ) -> dict[str, str]:
        """Returns what went wrong, by name. The threads only wait and judge: kernels run in processes of their own."""
        report(0)
        import_the_kernel_checker(self.syllabus.own_exercises)
        import_module("hw_course.grade.marking")  # once, and not by every thread at the same time
        pool, stopping, errors = ThreadPoolExecutor(jobs), Event(), {}

        def attempt(submission: Submission) -> None:
            try:
                self.mark(submission, stopping)
            except Exception as error:  # whatever a student's process sends back must cost only that student
                errors[submission.name] = cut_short(f"marking stopped at {type(error).__name__}: {first_line(error)}")

        try:
            for done, _ in enumerate(as_completed(pool.submit(attempt, each) for each in submissions), 1):
                report(done)
        except BaseException:
            stopping.set()  # first, or a kernel that we stop would be recorded as having crashed
            kill_all_children()
            raise
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return errors

    def row(self, submission: Submission, error: str | None) -> StudentRow:
        try:
            work = submission.work(self.syllabus.modules)
        except Refused as refusal:
            return StudentRow(submission.name, problem=cut_short(str(refusal)), flags=[*submission.flags])
        record = self.record(submission.name, work)
        row = scored(submission.name, record, self.syllabus) if record else StudentRow(submission.name)
        if not self.is_enough(record):
            row.problem = f"{error or 'marking did not reach it'}; run again"
        if work.folder is None:
            row.flags.append("no work on any exercise was found")
        elif work.others:
            row.flags.append(f"{some([work.folder])} was marked, and not {some(work.others)}")
        row.flags += submission.flags
        row.folder = readable(str(work.folder)) if work.folder else None
        return row
