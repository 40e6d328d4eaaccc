"""`hw compare` and `hw check`, as jobs for the worker."""

from pathlib import Path

from hw_course.check import run as checker
from hw_course.check.settings import Settings
from hw_course.check.sources import has_changed
from hw_course.check.verdict import Verdict
from hw_course.compare import run as comparer
from hw_course.compare.result import Comparison
from hw_course.compare.swaps import By
from hw_course.demo.workshop import Workshop
from hw_course.harness.in_child import stage, tick


def compare(workshop: Workshop, model: str, plan: str, baseline: str, by: By) -> Comparison:
    workshop.free_memory()  # the comparison loads the weights in a child of its own
    return comparer.compare(workshop.weights(model), plan, baseline, by, stage=stage, tick=tick)


def check(workshop: Workshop, names: list[str], folder: str) -> list[Verdict]:
    verdicts = []
    stage("Checking")
    for verdict in checker.check(names, folder, Settings(workshop.device, compile_ahead=len(names) == 1), search=False):
        verdicts.append(verdict)
        stage(f"Checked {verdict.name}, {len(verdicts)} of {len(names)}")
    return verdicts


def find_line(workshop: Workshop, verdict: Verdict, digests: dict[Path, str]) -> Verdict:
    def is_cancelled() -> bool:
        stage("Looking for the wrong line")  # this raises if the user has clicked on something
        return has_changed(digests)

    return checker.with_line(verdict, is_cancelled)


def get_ready_to_check(workshop: Workshop) -> None:
    checker.import_the_kernel_checker()
