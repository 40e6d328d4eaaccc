"""Draw which elements each program of a student's kernel read and wrote, on a small case that fills no block."""

import re
import signal
import string
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import groupby, islice, product
from math import prod

import numpy as np
import torch
from rich.console import Console
from rich.text import Text

from hw_course.cases import TABLE
from hw_course.cases.judge import bound
from hw_course.check.attempt import load_op
from hw_course.check.course import exercise, resolve
from hw_course.check.run import files_of
from hw_course.harness.child import Child, Progress
from hw_kernels.cpu.dispatch import launching_with
from hw_kernels.cpu.footprints import NOBODY, SEVERAL, Launched, Recorder
from hw_kernels.errors import KernelError, UsageError, UserError
from hw_kernels.files import todo_line
from hw_kernels.launch import small_tiles
from scratch_reference import Op, parts_of

SECONDS = 20.0
MOST_LAUNCHES, MOST_LINES, MOST_COLUMNS, MOST_IN_KEY = 6, 12, 96, 12
MARKS = string.digits + string.ascii_letters
COLOURS = ("cyan", "yellow", "green", "magenta", "blue")
VERBS = {"load": "read", "store": "written", "atomic": "updated atomically"}


def show_accesses(op: str, kernels: str, console: Console, program: str | None = None) -> int:
    """Returns the exit code. `program` is one program's id, such as "2" or "1,2", to draw alone."""
    only = None if program is None else parse_program(program)
    with Child(progress=Progress()) as child:
        lines, problems = child.call(draw, op, kernels, only, SECONDS, seconds=3 * SECONDS)
    for line in (*lines, *(Text(f"\n{problem}.", "bold red") for problem in problems)):
        console.print(line)
    return 1 if problems else 0


def draw(op: str, kernels: str, only: tuple[int, ...] | None, seconds: float) -> tuple[list[Text], list[str]]:
    """The lines of the drawing, and the problems that were seen. This runs in a child."""
    with time_limit(seconds):
        op, code = finished_op(op, kernels)
    entry, recorder = exercise(op).op_cases, Recorder(only)
    case = entry.ragged_case
    arguments = entry.arguments(case, torch.float32, torch.device("cpu"))
    parts = {part: bound(part) for part in parts_of(code)}
    fault: Exception | None = None
    try:
        with time_limit(seconds), small_tiles(), launching_with(recorder):
            code(*arguments, **parts)
    except KernelError as error:
        fault = error

    if not (launches := recorder.launches):
        raise fault or UserError(f"{op} launched no kernel of its own, so there is nothing to draw")
    if only and not fault and all(launch.number_of(only) is None for launch in launches):
        program, grids = ",".join(map(str, only)), " or ".join(dict.fromkeys(str(each.grid) for each in launches))
        raise UsageError(f"there is no program {program} in a grid of {grids}; give an id for each axis, from 0")

    lines = [Text(f"{op}, on the case '{case.name}'", "bold")]
    for launch in launches[:MOST_LAUNCHES]:
        lines += [Text(), *picture(launch, only)]
    if len(launches) > MOST_LAUNCHES:
        lines.append(Text(f"\nThese are the first {MOST_LAUNCHES} of {len(launches)} launches.", "dim"))
    problems = {"Beware": recorder.race, "Stopped": fault}
    return lines, [f"{opening} at {problem}" for opening, problem in problems.items() if problem]


def parse_program(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"\(? *\d{1,9}( *, *\d{1,9}){0,2} *,? *\)?", text):
        raise UsageError(f"'{text}' is not a program's id; write 2, or 1,2 for a grid with two axes")
    return tuple(map(int, re.findall(r"\d+", text)))


def finished_op(name: str, kernels: str) -> tuple[str, Op]:
    files = files_of(kernels)
    op, *others = resolve([name], [*files, *TABLE])
    if others or not exercise(op).is_op:
        raise UsageError(f"'{name}' is not one Triton exercise; name one, such as vector_add")
    if (file := files.get(op)) is None:
        raise UsageError(f"{kernels} has no {op}.py, so there is nothing to draw")
    if line := todo_line(file):
        raise UsageError(f"line {line} of {file} is still a TODO, so there is nothing to draw")
    return op, load_op(exercise(op), kernels)[1]


@contextmanager
def time_limit(seconds: float) -> Iterator[None]:
    """The interpreter is Python, so a signal can stop a kernel's loop. The accesses so far can then be drawn."""

    def stop(*_: object) -> None:
        raise TimeoutError(f"still running after {seconds:g} s")

    earlier = signal.signal(signal.SIGALRM, stop)
    signal.setitimer(signal.ITIMER_REAL, seconds, 1)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, earlier)


def picture(launch: Launched, only: tuple[int, ...] | None) -> Iterator[Text]:
    constants = ", ".join(f"{name}={value}" for name, value in launch.constants.items())
    yield Text(f"{launch.kernel}, on a grid of {launch.grid}" + (f", with {constants}" if constants else ""), "bold")
    if not prod(launch.grid) or (only and launch.number_of(only) is None):
        yield Text("There is no such program in this grid." if only else "The grid has no programs, so nothing ran.")
        return
    yield key(launch, only)
    for name, footprint in launch.footprints.items():
        heading = f"\n{name} {list(footprint.tensor.shape)}"
        if not footprint.programs:
            yield Text(f"{heading}, untouched")
        for kind in footprint.programs:
            yield Text(f"{heading}, {VERBS[kind]}")
            yield from rows_of(footprint.by_element(kind))


def key(launch: Launched, only: tuple[int, ...] | None) -> Text:
    """On a grid with one axis, a program's mark is its id. On others, the key says which is which."""
    count = prod(launch.grid)
    if only:
        number = launch.number_of(only) or 0
        named = only if len(only) > 1 else only[0]
        return Text.assemble("Key:  ", mark(number), f" program {named}   ", mark(NOBODY), " not this program")
    line = Text("Key:  ")
    if count == launch.grid[0] <= 10:
        line.append("a digit is a program's id   ")
    else:
        for number, ids in enumerate(islice(product(*map(range, launch.grid)), MOST_IN_KEY)):
            line += Text.assemble(mark(number), f" {ids if len(ids) > 1 else ids[0]}   ")
        if count > MOST_IN_KEY:
            line.append("and so on, round again after Z   " if count > len(MARKS) else "and so on   ")
    return Text.assemble(line, mark(SEVERAL), " several programs   ", mark(NOBODY), " none")


def mark(program: int) -> tuple[str, str]:
    """A character, and its style."""
    if program < 0:
        return ("*", "bold") if program == SEVERAL else (".", "dim")
    return MARKS[program % len(MARKS)], COLOURS[program % len(COLOURS)]


def rows_of(programs: np.ndarray) -> Iterator[Text]:
    """A mark for each element. Leading axes are laid end to end, and neighbouring rows that match share a line."""
    rows = programs.reshape(-1, programs.shape[-1] if programs.ndim else 1).tolist()
    runs = [[index for index, _ in run] for _, run in groupby(enumerate(rows), lambda pair: pair[1])]
    for first, *rest in runs[:MOST_LINES]:
        label = "" if programs.ndim < 2 else f"rows {first}-{rest[-1]}" if rest else f"row {first}"
        yield Text.assemble((f"{label:>12}  ", "dim"), *map(mark, rows[first][:MOST_COLUMNS]))
    if len(runs) > MOST_LINES:
        yield Text(f"{'':14}(the first {runs[MOST_LINES][0]} of {len(rows)} rows)", "dim")
    if len(rows[0]) > MOST_COLUMNS:
        yield Text(f"{'':14}(the first {MOST_COLUMNS} of {len(rows[0])} columns)", "dim")
