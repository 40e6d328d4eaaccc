"""Run a student's first step on one case. The checker calls these functions in a child process."""

import json
import sys
import traceback
from collections.abc import Callable
from copy import deepcopy
from pathlib import Path
from typing import Any

from hw_course.teach import device
from hw_course.teach.cases import STEPS
from hw_kernels.files import locate


def load(loader: Callable[[Path], Any], file: Path, memory_bytes: int) -> Any:
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (memory_bytes, memory_bytes))
    return loader(file)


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
        return {"error": f"The kernel changed its input `{changed[0]}`; a kernel writes only to `out`"}
    if not device.grids:
        return {"error": "The function returned without a launch", "fault": "no launch"}
    return {"got": got, "programs": sum(device.grids)}


def failure(error: BaseException, file: Path) -> dict[str, Any]:
    site = locate(error, file.parent)
    fault, seen = type(error).__name__, str(site or error)
    if isinstance(error, device.DeviceError):  # its words are clear without the name of its type
        fault, seen = error.kind, f"{site.file}:{site.line}: {site.reason}, in `{site.code}`" if site else seen
    return {"error": seen, "fault": fault, "line": site.code if site else "", "traceback": traceback.format_exc()}


def to_json(message: Any) -> bytes:
    """Reading JSON runs no code. Any other kind of value that a student returns is sent as its `repr`."""
    return json.dumps(message, default=repr, skipkeys=True).encode()
