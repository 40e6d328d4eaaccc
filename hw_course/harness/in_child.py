"""The child's end of a `Child`: it runs each call, and reports to its parent.

Code in a child reports with `stage`, `tick` and `draft`. In any other process, those functions do nothing.
"""

import faulthandler
import gc
import linecache
import multiprocessing
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from queue import SimpleQueue
from typing import Any

from hw_kernels import pulse
from hw_kernels.errors import (
    KernelError,
    UnavailableError,
    UsageError,
    UserError,
    first_line,
    out_of_memory,
    warnings_to,
)
from hw_kernels.files import MODULE_NAME

WHERE, CANCEL = b"where", b"cancel"  # what the parent may send during a call
ERRORS = {kind.__name__: kind for kind in (KernelError, UsageError, UnavailableError, UserError)}
HEARTBEAT_SECONDS = 0.5

_parent: "Parent | None" = None
_is_waiting = threading.Event()


class Cancelled(BaseException):
    """Not an `Exception`, so that no `except Exception` in a student's code can catch it."""


def stage(name: str) -> None:
    _report("stage", name)


def tick(*ignored: Any) -> None:
    _report("tick")


def draft(partial_result: Any) -> None:
    _report("draft", partial_result)


@contextmanager
def no_time_limit() -> Iterator[None]:
    """For our own work that may be slow and show no progress, such as a download."""
    _is_waiting.set()
    try:
        yield
    finally:
        _is_waiting.clear()


def _report(kind: str, *values: Any) -> None:
    """Each report is also a point at which a cancelled call stops."""
    if _parent:
        if _parent.has_cancelled.is_set():
            raise Cancelled
        _parent.send(kind, values)


class Parent:
    """The connection to the parent. A thread listens to it, so that the child can answer while a call is stuck."""

    def __init__(self, pipe: Any, dumps: Callable[[Any], bytes]) -> None:
        self.pipe, self.dumps, self.sending = pipe, dumps, threading.Lock()
        self.calls: SimpleQueue[bytes] = SimpleQueue()
        self.has_cancelled = threading.Event()
        threading.Thread(target=self._listen, daemon=True).start()

    def send(self, kind: str, value: Any = None) -> None:
        message = self.dumps((kind, value))
        with self.sending:
            self.pipe.send_bytes(message)

    def _listen(self) -> None:
        beats = pulse.beats
        with suppress(EOFError, OSError):
            while True:
                if not self.pipe.poll(HEARTBEAT_SECONDS):
                    if _is_waiting.is_set() or pulse.beats != beats:
                        beats = pulse.beats
                        self.send("alive")
                elif (message := self.pipe.recv_bytes()) == WHERE:
                    self.send("where", students_line())
                elif message == CANCEL:
                    self.has_cancelled.set()
                else:
                    self.has_cancelled.clear()
                    self.calls.put(message)
        # The parent has gone, and nobody else would stop a kernel that hangs.
        if sys.platform != "win32":
            os.killpg(0, signal.SIGKILL)
        os._exit(1)


def serve(pipe: Any, setup: bytes, dumps: Callable[[Any], bytes], environment: dict[str, str], silent: bool) -> None:
    global _parent
    detach(environment, silent)
    _parent = Parent(pipe, dumps)
    make_state, state = pickle.loads(setup), list[Any]()
    while True:
        try:
            function, arguments = pickle.loads(_parent.calls.get())
            _parent.send("alive")  # the time limit starts here
            with warnings_to(partial(_parent.send, "warning")):
                if make_state and not state:
                    state.append(make_state())
                _parent.send("result", function(*state, *arguments))
        except (Exception, Cancelled) as error:
            _parent.send(*report_of(error))
        if not silent:
            gc.collect()  # frees the last model's caches and graphs; a silent child runs no large model


def detach(environment: dict[str, str], silent: bool) -> None:
    """Take the parent's present environment, and keep the child away from the parent's keyboard and standard output."""
    os.environ.clear()
    os.environ.update(environment)
    multiprocessing.current_process().daemon = False  # so that this child may have children of its own
    if sys.platform != "win32":
        import resource

        os.setsid()  # a process group of its own: Ctrl-C does not reach it, and the parent can kill the whole group
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    if sys.platform == "linux":
        die_with_parent()
    if silent:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    sys.breakpointhook = lambda *args, **kwargs: None  # `hw check --debug` runs a kernel where breakpoints work
    faulthandler.enable(all_threads=False)  # a crash then prints the line that caused it


def die_with_parent() -> None:
    """Have Linux kill this process group when the parent ends, and so closes its end of the `sentinel` pipe.

    The listening thread is not enough. A loop inside a C function, as in `sum(count())`, lets no other thread run.
    """
    import fcntl

    if parent := multiprocessing.parent_process():
        fcntl.fcntl(parent.sentinel, fcntl.F_SETOWN, -os.getpid())  # a negative id names a process group
        fcntl.fcntl(parent.sentinel, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(parent.sentinel, fcntl.F_SETFL, os.O_ASYNC)


def report_of(error: BaseException) -> tuple[str, tuple[str, str, str]]:
    """How the call ended; and the error's class, message and traceback, as plain text."""
    trace = "".join(traceback.format_exception(error.__cause__ or error))
    if isinstance(error, Cancelled):
        error = UserError("The run was cancelled")
    elif not isinstance(error, UserError):
        if not (memory_error := out_of_memory(error)):
            print(trace, file=sys.stderr)
        error = memory_error or KernelError(f"{type(error).__name__}: {first_line(error)}")
    if gpu_has_faulted():
        return "fatal", ("", f"A kernel made the GPU fault, most likely out of bounds ({error})", trace)
    kind = next(each.__name__ for each in type(error).__mro__ if each.__name__ in ERRORS)
    return "error", (kind, str(error), trace)


def gpu_has_faulted() -> bool:
    """After an illegal access, every CUDA call of this process fails. Only a new process can use the GPU again."""
    try:
        if (torch := sys.modules.get("torch")) and torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def students_line() -> str | None:
    """The innermost line of a student's file that the main thread is running."""
    for frame, number in traceback.walk_stack(sys._current_frames()[threading.main_thread().ident or 0]):
        if frame.f_globals.get("__name__") == MODULE_NAME:
            file = frame.f_code.co_filename
            return f"{Path(file).name}:{number}, `{linecache.getline(file, number or 0).strip()}`"
    return None
