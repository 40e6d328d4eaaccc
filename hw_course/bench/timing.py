"""Time a run, and keep enough of what it computed to check that very run."""

import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from hw_course.bench.report import Row
from hw_llm_decode.session import Session

ROWS_KEPT = 4


def some_rows(x: Tensor) -> Tensor:
    """A few sequences from across the batch: all of their logits would fill the card."""
    return x[:: -(-len(x) // ROWS_KEPT)]


def wall_ms(work: Callable[[], Any], device: torch.device) -> tuple[float, Any]:
    """Launches return before their kernels end, so wait for the device on both sides of the clock."""
    synchronize = torch.cuda.synchronize if device.type == "cuda" else lambda: None
    synchronize()
    start = time.perf_counter()
    output = work()
    synchronize()
    return 1e3 * (time.perf_counter() - start), output


class Recording:
    """One timed run. For its first batch it keeps each step's tokens, logits and time; the others are counted."""

    def __init__(self, run: Callable[["Recording"], Any], device: torch.device, tick: Callable[[], None]) -> None:
        self.on_gpu, self.tick = device.type == "cuda", tick
        self.tokens: list[Tensor] = []
        self.logits: list[Tensor] = []
        self.running: list[list[bool]] = []  # by seat: the results of a sequence that has ended mean nothing
        self.batches = self.steps = self.generated = self.prompt_tokens = self.cache_bytes = 0
        self.marks: list[Any] = []

        def marked_run() -> Any:
            self.mark()
            return run(self)

        self.total_ms, self.output = wall_ms(marked_run, device)

    def __call__(self, session: Session, step: int) -> None:
        self.batches += step == 0
        self.steps += step > 0
        self.generated += session.batch
        if self.batches == 1:
            self.mark()
            self.tokens.append(session.tokens.clone())
            self.logits.append(some_rows(session.logits).clone())
            self.running.append([seat in session.lengths for seat in range(session.batch)])
            self.prompt_tokens, self.cache_bytes = self.prompt_tokens or session.longest, session.cache.nbytes
        self.tick()

    def mark(self) -> None:
        """On a GPU, an event: it notes when the work queued so far has ended, without waiting for it."""
        if self.on_gpu:
            self.marks.append(torch.cuda.Event(enable_timing=True))
            self.marks[-1].record()
        else:
            self.marks.append(time.perf_counter())

    def ms_between(self, first: int, last: int) -> float:
        start, end = self.marks[first], self.marks[last]
        return float(start.elapsed_time(end) if self.on_gpu else 1e3 * (end - start))


def enter_times(row: Row, runs: Sequence[Recording]) -> None:
    last = runs[-1]
    row.prompt_tokens, row.new_tokens = last.prompt_tokens, last.generated
    if last.tokens:
        row.first_token_ms = statistics.median(run.ms_between(0, 1) for run in runs)
    if all(len(run.tokens) > 1 for run in runs):
        row.step_ms = statistics.median(run.ms_between(1, -1) / (len(run.tokens) - 1) for run in runs)
    enter_totals(row, [run.total_ms for run in runs])


def enter_totals(row: Row, totals: Sequence[float]) -> None:
    """A language model's speed is that of its steps. A recogniser's is end to end, since its encoder is much of it."""
    row.total_ms = statistics.median(totals)
    row.spread = (max(totals) - min(totals)) / row.total_ms if len(totals) > 1 else None
    if row.task == "llm" and row.step_ms:
        row.tokens_per_s = 1e3 * row.batch / row.step_ms
    elif row.new_tokens:
        row.tokens_per_s = 1e3 * row.new_tokens / row.total_ms
