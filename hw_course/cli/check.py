"""hw check"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from shlex import quote
from typing import Annotated

from typer import Argument, Option

from hw_course.check import run
from hw_course.check.course import course, set_by
from hw_course.check.settings import Settings
from hw_course.check.show import next_step, show_course, show_finding, show_verdict
from hw_course.check.verdict import Verdict, exit_code
from hw_course.cli import options
from hw_course.cli.hints import give_hints
from hw_course.cli.output import console, print_json, remark
from hw_course.cli.watch import keep_watching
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
