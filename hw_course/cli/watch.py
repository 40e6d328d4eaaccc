"""hw check --watch"""

import time
from collections.abc import Callable
from pathlib import Path
from typing import NoReturn

from hw_course.check import run
from hw_course.check.course import exercise, resolve
from hw_course.cli.output import remark


def keep_watching(folder: Path, names: list[str], known: list[str], report: Callable[..., int]) -> NoReturn:
    """Until Ctrl-C. With no exercises named, a save checks only the exercises that are in that file or import it."""
    watched = [exercise(name) for name in resolve(names, known)]

    def stamps() -> dict[str, tuple[int, str]]:
        files = ((each, folder / f"{each.modules[0]}.py") for each in watched)
        return {each.name: (file.stat().st_mtime_ns, each.digest(file)) for each, file in files if file.exists()}

    def is_stale() -> bool:
        return stamps() != seen

    if any(not each.is_plain_python and run.can_run(each) for each in watched):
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
