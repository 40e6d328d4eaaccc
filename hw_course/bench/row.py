"""One row of the benchmark: one plan on one model."""

from dataclasses import dataclass, field
from typing import Self

from hw_course.harness.accuracy import Accuracy
from hw_course.harness.model_workload import ModelWorkload, SpeechWorkload
from hw_course.harness.timing import Timing


@dataclass
class Row(Accuracy):
    """docs/benchmark.md defines each field. A field that does not apply is None."""

    model: str
    kernels: str
    task: str
    weights: str
    dtype: str
    batch: int
    mode: str | None = None
    eager_because: str | None = None
    prompt_tokens: int | None = None
    new_tokens: int | None = None
    first_token_ms: float | None = None
    cold_first_token_ms: float | None = None
    step_ms: float | None = None
    total_ms: float | None = None
    spread: float | None = None
    tokens_per_s: float | None = None
    real_time_factor: float | None = None
    floor_ms: float | None = None
    floor_share: float | None = None
    first_token_floor_ms: float | None = None
    peak_bytes: int | None = None
    weight_bytes: int | None = None
    cache_bytes: int | None = None
    culprit: dict[str, str] | None = None  # the first wrong call
    calls: dict[str, dict[str, int]] = field(default_factory=dict)
    never_called: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    @classmethod
    def empty(cls, workload: ModelWorkload, kernels: str) -> Self:
        return cls(kernels=kernels, batch=workload.batch, notes=[*workload.notes], **workload.description)

    def enter_total(self, total: Timing, workload: ModelWorkload) -> None:
        """A language model's speed is the speed of its steps. A recogniser's speed includes its large encoder."""
        self.total_ms, self.spread = total.ms, total.spread
        if isinstance(workload, SpeechWorkload):
            self.real_time_factor = total.ms / workload.audio_ms
        if self.task == "llm" and self.step_ms:
            self.tokens_per_s = 1e3 * self.batch / self.step_ms
        elif self.new_tokens:
            self.tokens_per_s = 1e3 * self.new_tokens / total.ms
