"""When the card was busy, and for which op, from PyTorch's trace of a run. Tracing needs no special rights."""

import json
import os
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import accumulate
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import torch
from torch.profiler import ProfilerActivity, profile, record_function

from hw_course.compare.swaps import Place
from hw_kernels.errors import UnavailableError
from hw_kernels.plan import Slot
from scratch_reference import Op

os.environ.setdefault("KINETO_LOG_LEVEL", "6")  # or the profiler announces each start and stop

ON_THE_CARD = ("kernel", "gpu_memcpy", "gpu_memset")


class Ranges(ExitStack):
    """A plan's watcher that names a range for each layer, such as "decoder.3", and in it "decoder.3:linear"."""

    scope: str | None = None

    def __call__(self, slot: Slot, op: Op) -> Op:
        def named(*args: Any, **kwargs: Any) -> Any:
            if slot.scope != self.scope:  # a layer lasts until the next one's first op
                self.close()
                self.enter_context(record_function(slot.scope))
                self.scope = slot.scope
            with record_function(f"{slot.scope}:{slot.op}"):
                return op(*args, **kwargs)

        return named


def write_trace(work: Callable[[], Any], on_gpu: bool, file: Path) -> None:
    """In Chrome's format, which ui.perfetto.dev opens."""
    activities = [ProfilerActivity.CPU, ProfilerActivity.CUDA] if on_gpu else [ProfilerActivity.CPU]
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # the warning is about several cycles
        with profile(activities=activities) as trace:
            work()
            if on_gpu:
                torch.cuda.synchronize()
        trace.export_chrome_trace(str(file))


class Busy(NamedTuple):
    launches: int
    ms: float


@dataclass(frozen=True)
class Timeline:
    total: Busy
    places: dict[Place, Busy]  # only where `Ranges` watched the run


def timeline_of(work: Callable[[], Any]) -> Timeline:
    with TemporaryDirectory() as folder:
        file = Path(folder, "trace.json")
        write_trace(work, on_gpu=True, file=file)
        return read_timeline(json.loads(file.read_bytes())["traceEvents"])


def read_timeline(events: list[dict[str, Any]]) -> Timeline:
    """A kernel belongs to the ranges that were open on the host when it was launched."""
    launches = sorted(launch_times(events))
    if not launches:
        raise UnavailableError("PyTorch's trace shows no kernels: CUPTI does not work here, or another profiler has it")
    when, busy_until = [at for at, _ in launches], [0.0, *accumulate(us / 1e3 for _, us in launches)]
    places: dict[Place, Busy] = defaultdict(lambda: Busy(0, 0.0))
    for event in events:
        if event.get("cat") == "user_annotation" and ":" in event["name"]:
            scope, _, op = event["name"].partition(":")
            first, last = bisect_left(when, event["ts"]), bisect_left(when, event["ts"] + event["dur"])
            count, ms = places[scope, op]
            places[scope, op] = Busy(count + last - first, ms + busy_until[last] - busy_until[first])
    return Timeline(Busy(len(launches), busy_until[-1]), dict(places))


def launch_times(events: list[dict[str, Any]]) -> Iterator[tuple[float, float]]:
    """For each kernel, when the host launched it and how many µs it ran.

    Under dependent launch a kernel starts early, and waits. Its time counts from the end of the one ahead.
    """
    on_the_host = (event for event in events if event.get("cat") in ("cuda_runtime", "cuda_driver"))
    launched = {event["args"]["correlation"]: event["ts"] for event in on_the_host}
    free_from = 0.0
    for kernel in sorted((event for event in events if event.get("cat") in ON_THE_CARD), key=lambda event: event["ts"]):
        start, free_from = max(kernel["ts"], free_from), max(kernel["ts"] + kernel["dur"], free_from)
        yield launched.get(kernel["args"]["correlation"], 0.0), free_from - start
