"""Runs a student's first step on its cases. As a program, it is the process that the checker starts for that."""

import json
import os
import sys
import threading
import traceback
from copy import deepcopy
from pathlib import Path
from typing import Any, NoReturn

from hw_course.teach import device
from hw_course.teach.cases import STEPS
from hw_kernels.files import LoadError, locate, run_file


def attempt(function: Any, file: Path, case: str) -> dict[str, Any]:
    """What the function returns and how many programs it launched, or else its error."""
    given = STEPS[file.stem].cases[case]
    arguments = deepcopy(given)
    device.grids.clear()
    try:
        got = function(*arguments.values())
    except (Exception, SystemExit) as error:
        return failure(error, file)
    if changed := [name for name, value in given.items() if isinstance(value, list) and arguments[name] != value]:
        return {"error": f"It changed its input `{changed[0]}`; a kernel writes only to `out`"}
    if not device.grids:
        return {"error": "It returned without a launch", "fault": "no launch"}
    return {"got": got, "programs": sum(device.grids)}


def failure(error: BaseException, file: Path) -> dict[str, Any]:
    site = locate(error, file.parent)
    fault, seen = type(error).__name__, str(site or error)
    if isinstance(error, device.DeviceError):  # its words are clear without the name of its type
        fault, seen = error.kind, f"{site.place}: {site.reason}, in `{site.code}`" if site else seen
    return {"error": seen, "fault": fault, "line": site.code if site else "", "traceback": traceback.format_exc()}


def main(file: Path, seconds: float, memory: int) -> None:
    """Writes a line of JSON once the file has loaded, and then one for each case."""
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (memory, memory))
    replies = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # printing and breakpoints are for --debug
    sys.breakpointhook = lambda *args, **kwargs: None

    def reply(**fields: Any) -> None:
        print(json.dumps(fields, default=repr, skipkeys=True), file=replies, flush=True)

    def out_of_time() -> NoReturn:
        stack = traceback.extract_stack(sys._current_frames()[threading.main_thread().ident or 0])
        own = [frame for frame in stack if Path(frame.filename) == file]
        where = f", at {file.name}:{own[-1].lineno}, `{own[-1].line}`" if own else ""
        reply(error=f"It was still running after {seconds:g} s{where}, and was stopped")
        os._exit(1)

    watchdog = threading.Timer(seconds, out_of_time)  # a thread, since Windows has no alarm signal
    watchdog.daemon = True
    watchdog.start()
    try:
        function = run_file(file)
    except LoadError as error:
        return reply(error=str(error), traceback="".join(traceback.format_exception(error.__cause__ or error)))
    reply()
    for case in STEPS[file.stem].cases:
        reply(**attempt(function, file, case))


if __name__ == "__main__":
    main(Path(sys.argv[1]), float(sys.argv[2]), int(sys.argv[3]))
