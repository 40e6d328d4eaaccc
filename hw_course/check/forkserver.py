"""Each exercise's process is forked from one that has already imported torch and Triton, and so starts at once."""

import multiprocessing
import sys
import threading
from collections.abc import Callable
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from types import ModuleType
from typing import Any

_starting = threading.Lock()


def warm_up() -> None:
    """Returns at once. Call it before importing torch, and the two imports run side by side."""
    forkserver.set_forkserver_preload(["hw_course.check.preload"])
    forkserver.ensure_running()


def start(target: Callable[..., None], *args: Any) -> BaseProcess:
    process = multiprocessing.get_context("forkserver").Process(target=target, name=__name__, args=args, daemon=True)
    with _starting:
        warm_up()
        main, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")  # or it would run again there
        try:
            process.start()
        finally:
            sys.modules["__main__"] = main
    return process


def stop_all() -> None:
    for process in multiprocessing.active_children():
        if process.name == __name__:
            process.kill()
