"""A benchmark's results, and the thresholds that make a row PASS."""

import math
from dataclasses import asdict, dataclass, field
from typing import Any

import torch

from hw_llm_decode.weights import Weights

SCHEMA = 1
NOT_RUN = "NOT RUN"  # in place of PASS, where none of the swapped kernels was called
WHY_NEVER_CALLED = "A fused kernel does their work, or this run does not need them."
WER_MARGIN = 0.02  # or one word, if that is more
PERPLEXITY_MARGIN = 0.02


def logit_error_limit(weights: Weights) -> float:
    """On a GPU, tensor cores round fp32 operands to 11 bits. A cast to fp8 can turn the least difference into 6%."""
    if weights.fp8:
        return 0.25
    return 0.1 if weights.dtype != torch.float32 else 0.02 if weights.device.type == "cuda" else 1e-3


@dataclass
class Row:
    """One plan on one model. docs/benchmark.md defines each field; those that do not apply are None."""

    model: str
    kernels: str
    task: str
    weights: str
    dtype: str
    batch: int
    status: str = "PASS"
    mode: str | None = None
    eager_because: str | None = None
    wer: float | None = None
    perplexity: float | None = None
    top1_agreement: float | None = None
    logit_error: float | None = None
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
    culprit: dict[str, str] | None = None
    sample: str | None = None
    calls: dict[str, dict[str, int]] = field(default_factory=dict)
    never_called: list[str] = field(default_factory=list)
    todo: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    failures: list[str] = field(default_factory=list)
    checks: list[str] = field(default_factory=list)

    def fail(self, reason: str) -> None:
        self.status = "FAIL"
        self.failures.append(reason)


def as_json(record: Any) -> dict[str, Any]:
    """A dataclass, without the fields that do not apply. JSON has no NaN, so a figure that is not finite is null."""

    def tidy(value: Any) -> Any:
        if not isinstance(value, float):
            return value
        return float(f"{value:.6g}") if math.isfinite(value) else None

    return asdict(record, dict_factory=lambda fields: {key: tidy(x) for key, x in fields if x not in (None, [], {})})


@dataclass(frozen=True)
class Report:
    machine: dict[str, Any]
    rows: list[Row]

    @property
    def exit_code(self) -> int:
        statuses = {row.status for row in self.rows}
        return 1 if "FAIL" in statuses else 2 if "TODO" in statuses else 0

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, "machine": self.machine, "rows": [as_json(row) for row in self.rows]}
