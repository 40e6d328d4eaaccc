"""The speed track as a ladder. A rung is the folder of a student who has done the track up to one exercise."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from hw_course.check.course import EXAMPLES, course, set_by
from hw_course.check.exercise import Exercise, Target

TRACK = [course()[name] for name in set_by("speed")]
MODELS = ("whisper-large-v3", "deepseek-v2-lite")

# A worked answer's file holds the ideas of several exercises. Each edit here takes one exercise's idea out again.
UNDONE = {
    "coalescing": ("transpose.py", "BLOCK_M=(M, 64), BLOCK_N=(N, 64)", "BLOCK_M=(M, 1), BLOCK_N=(N, 1024)"),
    "matvec": ("linear.py", "if M == 1:", "if False:"),
    "dependent_launch": ("*.py", ").dependent_launch", ").portable().dependent_launch"),
}


def write_rung(folder: Path, done: list[Exercise]) -> str:
    """Fill the folder with the example's kernels and the answers to these exercises. Returns the folder as a plan."""
    shutil.copytree(EXAMPLES, folder, ignore=shutil.ignore_patterns("_*"))
    for answer in (answer for exercise in done for answer in exercise.answers):
        shutil.copy(answer, folder)
    for name in UNDONE.keys() - {exercise.name for exercise in done}:
        pattern, old, new = UNDONE[name]
        for file in folder.glob(pattern):
            file.write_text(file.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    return str(folder)


def write_rungs(folder: Path) -> dict[str, str]:
    """A plan for each rung, by the name of its last exercise. No model transposes, so the first rung is `example`."""
    names = ["example", *(exercise.name for exercise in TRACK[1:])]
    return {name: write_rung(folder / name, TRACK[:count]) for count, name in enumerate(names, 1)}


def before_and_after(folder: Path) -> Iterator[tuple[Exercise, Target, dict[str, str]]]:
    """Each target, with the plans that hold its starting kernel and its worked answer."""
    plans = [write_rung(folder / str(count), TRACK[:count]) for count in range(len(TRACK) + 1)]
    for number, exercise in enumerate(TRACK):
        for target in exercise.targets:
            yield exercise, target, {"start": plans[number], "answer": plans[number + 1]}
