"""hw check --hint"""

import sys
from collections.abc import Iterator
from pathlib import Path

from hw_course.check import run
from hw_course.check.course import course, resolve
from hw_course.check.exercise import Exercise
from hw_course.check.settings import Settings
from hw_course.check.show import show_hints
from hw_course.check.verdict import PASS, remembered
from hw_course.cli.output import console, print_json
from hw_course.grade.syllabus import shows_edits


def give_hints(names: list[str], kernels: str, settings: Settings, as_json: bool) -> int:
    exercises = [course()[name] for name in resolve(names, list(course()))]
    last = last_hint(exercises[0], kernels, settings, wait=not as_json) if len(exercises) == 1 else ()
    if as_json:
        print_json([{"name": x.name, "status": "HINT", "message": "\n".join([*x.hints, *last])} for x in exercises])
    else:
        for each in exercises:
            show_hints(each, console())
        for edit in last:
            print(f"\n{edit}")
    return 0


def last_hint(chosen: Exercise, kernels: str, settings: Settings, wait: bool) -> Iterator[str]:
    """The edit that fixes the student's file. On a terminal, the student must press Enter to see it."""
    file = Path(kernels, f"{chosen.name}.py").expanduser()
    may_fail = file.is_file() and run.started(file) and remembered(file) != PASS
    if may_fail and chosen.is_op and run.can_run(chosen) and shows_edits():
        if wait and sys.stdin.isatty() and sys.stdout.isatty():
            input("\nThe last hint is an edit that fixes your file. Press Enter to look for one, or Ctrl-C to stop. ")
        (verdict,) = run.check([chosen.name], kernels, settings)
        found = f"{verdict.finding} This edit makes the cases pass:\n{verdict.edit}"
        yield found if verdict.edit else f"There is no edit to show. The verdict on your file is {verdict.status}."
