"""hw check"""

import sys
import time
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Annotated, NoReturn

from typer import Argument, Option

from hw_course.check import run
from hw_course.check.course import course, exercise, resolve, set_by
from hw_course.check.exercise import Exercise
from hw_course.check.settings import Settings
from hw_course.check.show import next_step, show_course, show_finding, show_hints, show_verdict
from hw_course.check.verdict import PASS, Verdict, exit_code, remembered
from hw_course.cli import options
from hw_course.cli.output import console, print_json, remark
from hw_course.grade.syllabus import shows_edits
from hw_kernels.edition import require_answers
from hw_kernels.errors import UsageError
from hw_kernels.files import DEFAULT_FOLDER
from hw_kernels.languages import LANGUAGES

NOT_YOURS = "This checks the worked answer, not your own work."


def check(
    names: Annotated[list[str] | None, Argument(help="Exercises or assignments.", show_default="all but speed")] = None,
    kernels: Annotated[str, Option(help="The folder to check.")] = DEFAULT_FOLDER,
    as_list: Annotated[bool, Option("--list", help="Show the course, and your progress.")] = False,
    hint: Annotated[bool, Option("--hint", help="Give hints, from gentle to specific.")] = False,
    solution: Annotated[bool, Option("--solution", help="Check the worked answer, not yours.")] = False,
    verbose: Annotated[bool, Option("--verbose", help="Add tracebacks, bytes moved, registers and spills.")] = False,
    watch: Annotated[bool, Option("--watch", help="Check again whenever a file is saved.")] = False,
    debug: Annotated[bool, Option("--debug", help="Run the smallest failing case here, with print and pdb.")] = False,
    replay: Annotated[Path | None, Option(help="Check the call that `hw bench` saved in this file.")] = None,
    card: Annotated[str | None, Option(help="sm_89, sm_90 or sm_120.", show_default="your GPU, or sm_89")] = None,
    timeout: Annotated[float, Option(min=0.1, help="Seconds for each case.")] = 20,
    seed: Annotated[int | None, Option(min=0, help="For the same inputs again.", show_default="a fresh one")] = None,
    device: options.Device = None,
    as_json: options.Json = False,
) -> int:
    """Check your kernels, and say what is wrong with them."""
    settings = Settings(device, card, verbose, timeout, replay, seed, compile_ahead=watch)
    if hint and names:
        return give_hints(names, kernels, settings, as_json)
    if as_json and (watch or debug):
        raise UsageError("--watch and --debug print as they go, so they cannot give --json")
    if solution:
        require_answers("--solution")
        language = LANGUAGES.get(kernels) or run.language_of_all(Path(kernels).expanduser().glob("[!_]*.py"))
        on_the_track = {"speed", *set_by("speed")}.intersection(names or ())
        kernels = language.name if language else "track" if on_the_track else "example"
    option = f" --kernels {quote(kernels)}" if kernels != DEFAULT_FOLDER else ""
    if hint:
        waiting = [each.name for each in run.waiting(list(run.progress(kernels))) if each.name in course()]
        return give_hints(waiting[:1] or list(course())[-1:], kernels, settings, as_json)
    if as_list:
        standing = list(run.progress(kernels))
        if as_json:
            print_json([verdict.as_json() for verdict in standing])
        else:
            show_course(standing, console())
            print(next_step([], standing, option, quote(kernels)))
        return 0

    if replay:
        names = [run.op_saved_in(replay)]
    if debug and len(names or ()) != 1:
        raise UsageError("--debug takes one exercise, as in `hw check softmax --debug`")

    def report(chosen: list[str], is_stale: Callable[[], bool] = bool) -> int:
        verdicts = [run.debug(chosen[0], kernels, settings)] if debug else run.check(chosen, kernels, settings, False)
        checked = tell(verdicts, as_json, verbose, solution)
        checked = list(with_lines(checked, as_json, watch, is_stale))
        if as_json:
            print_json([(replace(x, seen=f"{NOT_YOURS} {x.seen}") if solution else x).as_json() for x in checked])
        if kernels in LANGUAGES and not as_json:
            print(f"Next: write your own, from `hw init --language {kernels}`.")
        elif solution and not as_json:
            print(f"Next: write your own, and run `{' '.join(['hw check', *chosen])}`.")
        elif not as_json:
            print(next_step(checked, list(run.progress(kernels)), option, quote(kernels), replay), flush=True)
        return exit_code(checked)

    if watch:
        keep_watching(Path(kernels).expanduser(), names or [], list(run.files_of(kernels)), report)
    return report(names or [])


def tell(verdicts: Iterable[Verdict], as_json: bool, verbose: bool, solution: bool) -> list[Verdict]:
    if solution and not as_json:
        print(NOT_YOURS)
    told = []
    for verdict in verdicts:
        told.append(verdict)
        if not as_json:
            show_verdict(verdict, console(), verbose)
    return told


def with_lines(verdicts: list[Verdict], as_json: bool, watch: bool, is_stale: Callable[[], bool]) -> Iterator[Verdict]:
    """Search each failure in turn. Ctrl-C ends all the searches and loses no verdict, but it also ends `--watch`."""
    is_stopped = False
    for verdict in verdicts:
        found = verdict
        if verdict.lead and not (is_stopped or is_stale()):
            try:
                remark(f"{verdict.name} fails. Looking for the wrong line, for up to 20 s; Ctrl-C stops.")
                found = run.with_line(verdict, is_stale)
            except KeyboardInterrupt:
                if watch:
                    raise
                is_stopped = True
        if verdict.lead and not as_json:
            show_finding(found, verdict, console())
        yield found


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
    if may_fail and not (chosen.is_step or chosen.is_speed) and run.can_run(chosen) and shows_edits():
        if wait and sys.stdin.isatty() and sys.stdout.isatty():
            input("\nThe last hint is an edit that fixes your file. Press Enter to look for one, or Ctrl-C to stop. ")
        (verdict,) = run.check([chosen.name], kernels, settings)
        found = f"{verdict.finding} This edit makes the cases pass:\n{verdict.edit}"
        yield found if verdict.edit else f"There is no edit to show. The verdict on your file is {verdict.status}."


def keep_watching(folder: Path, names: list[str], known: list[str], report: Callable[..., int]) -> NoReturn:
    """Until Ctrl-C. With no exercises named, a save checks only the exercises that are in that file or import it."""
    watched = [exercise(name) for name in resolve(names, known)]

    def stamps() -> dict[str, tuple[int, str]]:
        files = ((each, folder / f"{each.modules[0]}.py") for each in watched)
        return {each.name: (file.stat().st_mtime_ns, each.digest(file)) for each, file in files if file.exists()}

    def is_stale() -> bool:
        return stamps() != seen

    if any(not each.is_step and run.can_run(each) for each in watched):
        run.import_the_kernel_checker()  # now, so that the first save does not wait for it
    seen = stamps()
    report(names, is_stale)
    remark(f"Watching {folder}; Ctrl-C stops.")
    while True:
        time.sleep(0.1)
        now = stamps()
        if saved := [name for name, stamp in now.items() if seen.get(name) != stamp]:
            seen = now
            print()
            report(names or [name for name in known if name in saved], is_stale)
