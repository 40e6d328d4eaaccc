"""The checker, as a function.

>>> for verdict in check(["softmax"], "my_kernels"):
...     print(verdict.status, verdict.message)
"""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, TypeGuard

from hw_course.check.course import course, course_in, exercise, resolve, set_by
from hw_course.check.exercise import Exercise, load_own_cases
from hw_course.check.settings import DEFAULTS, Settings
from hw_course.check.verdict import FAIL, PASS, TODO, UNAVAILABLE, Verdict, remember, remembered
from hw_course.harness.child import warm_up
from hw_course.teach.examine import PlainExamination, PolicyExamination, StepExamination
from hw_kernels.edition import require_answers
from hw_kernels.errors import UsageError
from hw_kernels.files import DEFAULT_FOLDER, has_triton, renaming_advice, todo_line
from hw_kernels.languages import LANGUAGES, Language, language_of
from hw_kernels.versions import warn_of_untried_triton

if TYPE_CHECKING:
    from hw_course.check.examine import Examination
    from hw_course.check.speed import SpeedExamination

SEARCH_SECONDS = 18  # with its last trial, a search ends within 20 s
WORKED = ("example", "tuned")
NEEDS_TRITON = "Kernels need PyTorch and Triton, on Linux or WSL; docs/setup.md says how to install them."


def can_run(exercise: Exercise) -> bool:
    return exercise.is_plain_python or (has_triton() and find_spec("torch") is not None)


def files_of(kernels: str) -> dict[str, Path | None]:
    """Every exercise in order, with its file if there is one; then any other ops that the folder has.

    A speed exercise gets the first file that it starts from and that is unfinished, or else simply the first.
    """
    files = own_files_of(kernels)
    for name in files.keys() & set_by("speed"):
        starts = [files[each] for each in exercise(name).starts_from]
        files[name] = next((file for file in starts if not started(file)), starts[0])
    return files


def own_files_of(kernels: str) -> dict[str, Path | None]:
    if kernels == DEFAULT_FOLDER and not Path(kernels).exists():
        raise UsageError(f"there is no {DEFAULT_FOLDER} here; `hw init` makes it, or name a folder with --kernels")
    if kernels == "torch":
        raise UsageError(f"'{kernels}' is the reference that kernels are checked against; name a folder of kernels")
    if kernels in (*WORKED, *LANGUAGES):
        require_answers(f"'{kernels}'")
    if kernels in LANGUAGES:
        LANGUAGES[kernels].require()
        return {name: each.answer for name, each in course_in(LANGUAGES[kernels]).items()}
    exercises, is_worked = course_in(None), is_worked_answer(kernels)
    if is_worked:
        present = {name: each.answer for name, each in exercises.items()}
    elif kernels == "template" and not Path(kernels).is_dir():
        present = {name: each.template for name, each in exercises.items() if each.template.exists()}
    else:
        present = {file.stem: file for file in Path(kernels).expanduser().glob("*.py")}
    found = {name: file for name, file in present.items() if name in exercises}
    if not found and renaming_advice(Path(kernels), exercises):
        return dict.fromkeys(course())  # each exercise's verdict will give that advice

    if language := language_of_all(found.values()):
        names = {*course_in(language), *found}
        return {name: found.get(name) for name in exercises if name in names}

    # Only the table of ops can tell whether another file is an op. It takes seconds to import, so avoid it if possible.
    has_more_ops = is_worked and kernels != "example"
    if has_more_ops or (find_spec("torch") and not (found and found == present)):
        from hw_kernels.backends import op_files, open_backend

        found |= op_files(Path(kernels).expanduser()) if found and not has_more_ops else open_backend(kernels).files
    if not found:
        raise UsageError(f"'{kernels}' is not a folder of exercises; `hw init {kernels}` makes it one")
    return dict.fromkeys(course()) | dict(sorted(found.items()))


def is_worked_answer(kernels: str) -> bool:
    """A student's own folder may be named `track`. Only the backends can tell, and they take seconds to import."""
    return kernels in WORKED or (kernels == "track" and import_module("hw_kernels.backends").is_built_in(kernels))


def language_of_all(files: Iterable[Path]) -> Language | None:
    """The language of a folder whose files all use the same one. Such a folder has only that language's exercises."""
    first, *others = {language_of(file) for file in files} or {None}
    return None if others else first


def check(
    names: Sequence[str] = (), kernels: str = DEFAULT_FOLDER, settings: Settings = DEFAULTS, search: bool = True
) -> Iterator[Verdict]:
    """A verdict for each exercise named, in order.

    With no names, all are checked but the speed track, and the practice exercises that have not been begun.
    """
    files = files_of(kernels)
    chosen = {op: files[op] for op in resolve(list(names), list(files))}
    if not names:
        chosen = {op: file for op, file in chosen.items() if started(file) or not exercise(op).is_practice}
    for verdict in check_files(chosen, kernels, settings):
        # Tell the student that an exercise cannot run here before they start it, not after.
        cannot_run = verdict.name in names and not can_run(exercise(verdict.name))
        if cannot_run:
            yield unavailable(verdict.name, files[verdict.name])
        else:
            yield with_line(verdict) if search else verdict


def with_line(verdict: Verdict, is_cancelled: Callable[[], object] = bool, seconds: float = SEARCH_SECONDS) -> Verdict:
    """A failure with its wrong line, if the search finds one. The search also ends when the file is saved."""
    if verdict.lead is None:
        return verdict
    from hw_course.search.find import searched

    return replace(searched(verdict, verdict.lead, seconds, is_cancelled), lead=None)


def with_name(verdict: Verdict) -> Verdict:
    """For marking and benchmarks, which have no time for a whole search. Some mistakes are named only by the search."""
    return with_line(verdict, seconds=5) if verdict.awaits_name else verdict


def check_files(files: Mapping[str, Path | None], kernels: str, settings: Settings) -> Iterator[Verdict]:
    """Check several files at a time, and yield their verdicts in order."""
    exercises = [exercise(name) for name in files]
    if ops := [each for each in exercises if not each.is_plain_python and can_run(each) and started(files[each.name])]:
        import_the_kernel_checker(ops)
    pool = ThreadPoolExecutor(min(os.cpu_count() or 1, 8))
    try:
        yield from pool.map(lambda each: check_one(each, kernels, files[each.name], settings), exercises)
    finally:
        pool.shutdown(wait=False, cancel_futures=True)


def import_the_kernel_checker(exercises: Sequence[Exercise] = ()) -> None:
    """Import it here and in the fork server at the same time. Load the cases now, before several threads need them."""
    warm_up()
    import_module("hw_course.check.speed" if any(each.is_speed for each in exercises) else "hw_course.check.examine")
    load_own_cases(exercises)
    warn_of_untried_triton()  # the launches are in other processes, whose output is not shown


def check_one(exercise: Exercise, kernels: str, file: Path | None, settings: Settings) -> Verdict:
    if exercise.is_speed and not started(file):
        which = f"{file.name} is still a TODO" if file else "a file is missing; `hw init` adds it"
        seen = f"This exercise starts from your {', '.join(exercise.starts_from)}, and {which}."
        return Verdict(exercise.name, TODO, seen, str(file) if file else None)
    if not started(file):
        return not_started(exercise.name, kernels, file)
    if not can_run(exercise):
        return unavailable(exercise.name, file)
    digest = exercise.digest(file)
    verdict = (speed_examination if exercise.is_speed else examination_of)(exercise, kernels, file, settings).verdict()
    if not (is_worked_answer(kernels) or kernels in LANGUAGES or settings.saved):
        remember(verdict, file, digest, on_gpu=not exercise.is_plain_python and settings.use_gpu)
    return verdict


def examination_of(
    exercise: Exercise, kernels: str, file: Path, settings: Settings
) -> "Examination | PlainExamination":
    if exercise.is_policy:
        return PolicyExamination(exercise, file, settings)
    if exercise.is_step:
        return StepExamination(exercise, file, settings)
    from hw_course.check.examine import Examination
    from hw_course.check.other_languages import CompiledExamination, ExaminationByValues

    language = language_of(file)
    kind = Examination if language is None else CompiledExamination if language.on_gpu else ExaminationByValues
    return kind(exercise, kernels, file, settings)


def speed_examination(exercise: Exercise, kernels: str, file: Path, settings: Settings) -> "SpeedExamination":
    from hw_course.check.speed import SpeedExamination

    return SpeedExamination(exercise, kernels, file, settings)


def started(file: Path | None) -> TypeGuard[Path]:
    return file is not None and not todo_line(file)


def not_started(name: str, kernels: str, file: Path | None) -> Verdict:
    """The student may have done the work, and saved it under another name."""
    advice = renaming_advice(Path(kernels), [name])
    if file:
        return Verdict(name, TODO, f"Line {todo_line(file)} is still a TODO.", str(file), finding=advice)
    return Verdict(name, TODO, f"There is no {name}.py{'' if advice else '; `hw init` adds it'}.", finding=advice)


def unavailable(op: str, file: Path | None) -> Verdict:
    return Verdict(op, UNAVAILABLE, NEEDS_TRITON, str(file) if file else None)


def progress(kernels: str = DEFAULT_FOLDER) -> Iterator[Verdict]:
    """The status of each exercise at its last check. Nothing is run."""
    files = files_of(kernels) if kernels != DEFAULT_FOLDER or Path(kernels).exists() else dict.fromkeys(course())
    for op, file in files.items():
        status = (remembered(file, exercise(op)) or "UNCHECKED") if started(file) else TODO
        advice = renaming_advice(Path(kernels), [op]) if status == TODO else ""
        yield Verdict(op, status, exercise(op).idea, str(file) if file else None, finding=advice)


def waiting(standing: Sequence[Verdict], checked: Sequence[Verdict] = ()) -> list[Verdict]:
    """The exercises that have not passed, starting with the student's current assignment. Skipped ones come last.

    A practice exercise that has not been begun is waiting only while the student is practising.
    """
    begun = [exercise(each.name) for each in standing if each.status != TODO]
    latest = [exercise(each.name) for each in checked if each.status != TODO] or begun
    current = next((each.assignment for each in begun if each.assignment in latest[-1].assignments), "")
    is_practising = bool(latest) and latest[-1].is_practice
    verdicts = {x.name: x for x in standing if is_practising or x.status != TODO or not exercise(x.name).is_practice}
    names, own = list(verdicts), [name for name in set_by(current) if name in verdicts]
    start = names.index(own[0]) if own else 0
    onward = dict.fromkeys([*own, *names[start:], *names[:start]])
    return [verdicts[name] for name in onward if verdicts[name].status != PASS]


def debug(name: str, kernels: str = DEFAULT_FOLDER, settings: Settings = DEFAULTS) -> Verdict:
    """Find the smallest failing case, and run it again in this process, where `print` and `breakpoint()` work."""
    files = files_of(kernels)
    op, *others = resolve([name], list(files))
    if others:
        raise UsageError("--debug takes one exercise")
    chosen, file = exercise(op), files[op]
    if chosen.is_speed:
        raise UsageError(f"--debug runs one op's case; try `hw check {chosen.ops[0]} --debug`")
    if not started(file) or not can_run(chosen):
        return check_one(chosen, kernels, file, settings)
    if not chosen.is_plain_python:
        import_the_kernel_checker([chosen])
    examination = examination_of(chosen, kernels, file, settings)
    if (verdict := examination.verdict()).status in (PASS, FAIL):
        examination.run_here()
    return verdict


def op_saved_in(file: Path) -> str:
    import torch

    from hw_course.check.saved import load_call

    return load_call(file, torch.device("cpu"))[0]
