"""Run the autograder on right answers to the default course: `python scripts/record_gradescope.py FILE.json`.

It gets one core and an empty Triton cache, as in a new container. The memory is that of all its processes together, and
a page that they share is counted once.
"""

import json
import os
import shutil
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import psutil

from hw_course.grade.syllabus import read_syllabus


def memory_of(parent: psutil.Process) -> int:
    total = 0
    with suppress(psutil.Error):
        for process in (parent, *parent.children(recursive=True)):
            with suppress(psutil.Error):
                total += process.memory_full_info().pss
    return total


def measure(scratch: Path) -> dict[str, float]:
    syllabus, submission, results = read_syllabus(None), scratch / "submission", scratch / "results.json"
    submission.mkdir()
    for name, exercise in syllabus.set_exercises.items():
        shutil.copy(exercise.answer, submission / f"{name}.py")
    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    command = [sys.executable, "-m", "hw_course.grade.gradescope", submission, results]
    start, peak = time.monotonic(), 0
    grader = psutil.Popen(command, env=os.environ | {"TRITON_CACHE_DIR": str(scratch / "cache")})
    while grader.poll() is None:
        peak = max(peak, memory_of(grader))
        time.sleep(0.2)
    assert json.loads(results.read_text())["score"] == syllabus.points.correctness
    return {"exercises": len(syllabus.exercises), "seconds": round(time.monotonic() - start, 1), "peak_bytes": peak}


if __name__ == "__main__":
    with TemporaryDirectory() as scratch:
        Path(sys.argv[1]).write_text(json.dumps(measure(Path(scratch)), indent=2) + "\n")
