"""The worker's far end: the process that holds the weights, and in which kernels run."""

import gc
import os
import pickle
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from importlib import import_module
from queue import SimpleQueue
from typing import IO, Any

import torch

from hw_course.demo.worker import send
from hw_kernels.errors import UserError
from hw_kernels.plan import UNFUSED, Plan, Slot
from hw_llm_decode.loading import M, Model, load, open_weights
from hw_llm_decode.weights import Weights
from scratch_reference import Op


class Cancelled(BaseException):
    """Not an `Exception`, so that it passes through a student's layer as it is."""


class Workshop:
    """What a job is given: the weights, and a way to tell the page how it is getting on."""

    def __init__(self, device: str | None, dtype: str | None, tell: Callable[[tuple[str, Any]], None]) -> None:
        self.device, self.dtype, self.tell = device, dtype, tell
        self.loaded: dict[str, Weights] = {}
        self.cancelled = threading.Event()

    def weights(self, name: str) -> Weights:
        if name not in self.loaded:
            self.stage(f"Loading {name}")
            self.loaded[name] = open_weights(name, self.device, self.dtype)
        return self.loaded[name]

    def model(self, build: Callable[[Weights, Plan], M], name: str, plan: str) -> M:
        """Built afresh on the weights that are kept, so that a saved edit to a kernel shows at once."""
        model = load(build, self.weights(name), plan)
        _ = model.weights.checkpoint.tokenizer  # its first use takes seconds, which must not be timed
        return model.with_plan(Plan(plan, self._announced)) if is_interpreted(model) else model

    def stage(self, name: str) -> None:
        self.tick()
        self.tell(("stage", name))

    def publish(self, draft: Any) -> None:
        self.tick()
        self.tell(("draft", draft))

    def tick(self, *_: Any) -> None:
        """A point at which the job may be stopped."""
        if self.cancelled.is_set():
            raise Cancelled

    def attempt(self, job: Callable[..., Any], *args: Any) -> tuple[str, Any]:
        """How the job ended, and its result or a line on what went wrong."""
        try:
            return "done", job(self, *args)
        except Cancelled:
            message = "The run was stopped."
        except UserError as error:
            message = str(error)
        except Exception as error:
            traceback.print_exc()
            reason = str(error).strip().partition("\n")[0].rstrip(".")
            message = f"{type(error).__name__}: {reason}. The terminal has the traceback; Progress checks a kernel."
        if gpu_is_ruined():
            return (
                "ruined",
                f"A kernel made the GPU fault, most likely out of bounds; Progress finds where. ({message})",
            )
        return "failed", message

    def _announced(self, slot: Slot, op: Op) -> Op:
        def announced(*args: Any, **kwargs: Any) -> Any:
            self.stage(f"Interpreting {slot.op} in {slot.scope}")
            return op(*args, **kwargs)

        return op if slot.backend in ("torch", UNFUSED) else announced


def is_interpreted(model: Model) -> bool:
    return model.plan.has_kernels and model.weights.device.type == "cpu"


def gpu_is_ruined() -> bool:
    """After an illegal access, every CUDA call of the process fails, and only a new process can use the GPU."""
    try:
        if torch.cuda.is_initialized():
            torch.cuda.synchronize()
    except RuntimeError:
        return True
    return False


def listen(requests: IO[bytes], workshop: Workshop, jobs: SimpleQueue[Any]) -> None:
    """Each request is a job, or None to cancel the last. When the page has gone, leave, even from a hung kernel."""
    try:
        while True:
            if request := pickle.load(requests):
                workshop.cancelled.clear()
                jobs.put(request)
            else:
                workshop.cancelled.set()
    except EOFError:
        os._exit(0)
    except Exception:
        traceback.print_exc()
        os._exit(1)


def serve() -> None:
    # The pipes move out of a kernel's way: what it prints goes to the terminal, and it has nothing to read.
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    sys.stdout = sys.stderr
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C is for the page

    device, dtype = pickle.load(requests)
    workshop = Workshop(device, dtype, lambda news: send(replies, news))
    jobs: SimpleQueue[Any] = SimpleQueue()
    threading.Thread(target=listen, args=(requests, workshop, jobs), daemon=True).start()
    import_module("transformers.models.auto.tokenization_auto")  # seconds, best spent before the first click
    while True:
        job, args = jobs.get()
        workshop.tell(workshop.attempt(job, *args))
        gc.collect()  # the last model's caches and graphs


if __name__ == "__main__":
    serve()
