"""Verdicts and hints, for a person to read."""

from collections.abc import Sequence
from contextlib import suppress
from itertools import groupby
from os.path import relpath
from pathlib import Path
from shlex import quote

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hw_course.check.course import exercise
from hw_course.check.exercise import ASSIGNMENTS, Exercise
from hw_course.check.run import can_run, waiting
from hw_course.check.verdict import FAIL, LOAD_ERROR, PASS, SLOW, TODO, UNAVAILABLE, Verdict
from hw_kernels.files import todo_line
from hw_kernels.languages import language_of

STYLES = {PASS: "bold green", FAIL: "bold red", LOAD_ERROR: "bold red", TODO: "yellow", UNAVAILABLE: "magenta"}
STYLES[SLOW] = "bold yellow"


def short(file: str) -> str:
    with suppress(ValueError):  # on Windows, there is no way from one drive to another
        return min(file, relpath(file), key=len)
    return file


def show_verdict(verdict: Verdict, console: Console, verbose: bool) -> None:
    heading = Text.assemble((f"{verdict.status:<11} ", STYLES[verdict.status]), (f"{verdict.name:<21} ", "bold"))
    heading.append(short(verdict.file) if verdict.file else verdict.seen, "dim")
    console.print(heading, soft_wrap=True)
    if verdict.status in (PASS, TODO) and not (verbose or verdict.finding or exercise(verdict.name).is_speed):
        return
    seen = verdict.message if verdict.status == TODO else verdict.seen
    lines = [Text(seen), *(Text(line, "dim") for line in verdict.details)]
    lines += [Text(verdict.traceback.rstrip(), "dim")] if verbose and verdict.traceback else []
    lines += [Text(verdict.likely_mistake, "bold yellow")] if verdict.advice and not verdict.awaits_name else []
    console.print(Padding(Text("\n").join(lines), (0, 0, 1, 4), expand=False))


def show_finding(verdict: Verdict, before: Verdict, console: Console) -> None:
    """What the search has added to a verdict that is already on the screen."""
    none_found = "" if verdict.edit else "The search found no small edit that fixes it. "
    lines = [f"{verdict.name}: {none_found}{verdict.finding}".rstrip()]
    lines += [verdict.likely_mistake] if verdict.advice and before.awaits_name else []
    console.print(Padding(Text("\n".join(lines), "bold yellow"), (0, 0, 1, 4), expand=False))


def show_course(verdicts: Sequence[Verdict], console: Console) -> None:
    for assignment, group in groupby(verdicts, lambda each: exercise(each.name).assignment):
        table = Table(box=None, show_header=False)
        for verdict in group:
            name = f"{verdict.name} (practice)" if exercise(verdict.name).is_practice else verdict.name
            table.add_row(Text(verdict.status, STYLES.get(verdict.status, "dim")), name, verdict.message)
        title, page = ASSIGNMENTS[assignment]
        console.print(f"{title} ({page})" if page else title, style="bold")
        console.print(table, "")
    counted = [each.status for each in verdicts if not exercise(each.name).is_practice]
    which = "" if len(counted) == len(verdicts) else " marked exercises"
    console.print(f"{counted.count(PASS)} of {len(counted)}{which} passed at their last check.")


def show_hints(exercise: Exercise, console: Console) -> None:
    console.print(f"{exercise.name}: {exercise.idea}", style="bold")
    console.print("Each hint tells you more than the one before. Stop reading when you know what to do.", style="dim")
    for number, hint in enumerate(exercise.hints, 1):
        console.print(Padding(Text(f"{number}. {hint}"), (1, 0, 0, 2), expand=False))


def next_step(
    checked: Sequence[Verdict], standing: Sequence[Verdict], option: str, kernels: str, replay: Path | None = None
) -> str:
    """What to do about the exercises just checked or, if they pass, about the rest of the course."""
    ahead = waiting(standing, checked)
    place = {each.name: number for number, each in enumerate(ahead)}
    by_urgency = sorted(checked, key=lambda each: (each.status not in (FAIL, LOAD_ERROR), place.get(each.name, 0)))
    verdict = next((each for each in (*by_urgency, *ahead) if each.status != PASS), None)
    if verdict is None:
        return f"Next: every exercise passes. See your kernels in the models: hw bench --kernels {kernels}"
    if not can_run(exercise(verdict.name)):
        return f"Next: {verdict.name} needs PyTorch and Triton, on Linux or WSL; docs/setup.md says how to get them."
    replaying = replay is not None and verdict in checked
    command = f"hw check {f'--replay {quote(str(replay))}' if replaying else verdict.name}{option}"
    if verdict.status == TODO and verdict.finding:
        return f"Next: rename the file, and run `{command}`."
    if verdict.file is None:
        return f"Next: hw init{option.removeprefix(' --kernels')}"
    file = short(verdict.file)
    if verdict.status == TODO:
        line = todo_line(Path(verdict.file))
        if exercise(verdict.name).is_speed:
            return f"Next: finish {file} first, and run `hw check {Path(file).stem}{option}`."
        if language_of(Path(verdict.file)):  # the hints speak of Triton
            return f"Next: put your code in place of line {line} of {file}, and run `{command}`."
        return (
            f"Next: put your code in place of the `raise` on line {line} of {file}, and run `{command}`; --hint helps."
        )
    if verdict.status == UNAVAILABLE and language_of(Path(verdict.file)):
        return f"Next: run `{command}` where that is to be had."
    can_debug = verdict.case and not replaying  # a compile error has no failing case to run
    advice = {
        FAIL: f"fix {file}. `{command} --debug` runs the failing case with your prints; --hint helps."
        if can_debug
        else f"fix {file}, and run `{command}`.",
        SLOW: f"make {file} faster, and run `{command}`; --hint helps.",
        LOAD_ERROR: f"fix {file} so that it imports, and run `{command}`.",
        UNAVAILABLE: "`hw doctor` says what to install.",
    }
    return f"Next: {advice.get(verdict.status, command)}"
