"""What a comparison finds. docs/compare.md defines each field; those that do not apply are None."""

import json
from dataclasses import dataclass, field, fields, is_dataclass
from pathlib import Path
from typing import Any, get_args, get_origin

from hw_course.bench.report import SCHEMA, as_json
from hw_kernels.errors import UserError


@dataclass
class Cell:
    """One op in one layer, over one run."""

    scope: str
    op: str
    backend: str
    swapped: bool  # the baseline has something else here
    calls: int
    launches: int
    flops: float
    least_bytes: float  # each input read once, and each output written once
    has_parts: bool = False  # it called other ops, and their figures are in its own
    bytes_moved: float | None = None  # counted only without a GPU
    baseline_bytes_moved: float | None = None
    kernel_ms: float | None = None
    baseline_kernel_ms: float | None = None
    floor_ms: float | None = None
    error: float | None = None  # against the reference, on the same inputs; only where swapped
    error_limit: float | None = None

    @property
    def floor_share(self) -> float | None:
        return self.floor_ms / self.kernel_ms if self.floor_ms is not None and self.kernel_ms else None

    @property
    def added(self) -> float:
        """To what the baseline's kernel takes here: milliseconds or, without a GPU, bytes."""
        if self.kernel_ms is not None:
            return self.kernel_ms - (self.baseline_kernel_ms or self.kernel_ms)
        return (self.bytes_moved or 0) - (self.baseline_bytes_moved or self.bytes_moved or 0)

    @property
    def wrong(self) -> bool:
        return self.error is not None and self.error_limit is not None and self.error > self.error_limit


@dataclass
class Trial:
    """The baseline, or the baseline with something swapped in: one row of the table."""

    name: str  # "baseline", an op, a scope, or "all"
    kernels: str  # a plan that runs this row
    status: str = "PASS"  # or FAIL, or NOT RUN
    failures: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)  # the baseline's fusions that the swap breaks up

    total_ms: float | None = None
    spread_ms: float | None = None
    kernel_ms: float | None = None  # the card was busy,
    overhead_ms: float | None = None  # or it waited for a launch
    change_ms: float | None = None  # against the baseline: the sum of the next two
    own_change_ms: float | None = None  # what the swapped kernels add
    fusion_change_ms: float | None = None  # what the undone fusions add, whoever's kernels then run
    noise_ms: float | None = None
    verdict: str | None = None  # on `own_change_ms`: "slower", "faster" or "within noise"
    floor_share: float | None = None  # of the swapped kernels; for the baseline, of all

    launches: int | None = None
    bytes_moved: float | None = None
    own_change_bytes: float | None = None
    fusion_change_bytes: float | None = None

    logit_error: float | None = None
    op_error: float | None = None  # the worst of the swapped cells
    routing_agreement: float | None = None
    wer: float | None = None
    wer_change: float | None = None
    perplexity: float | None = None
    perplexity_change: float | None = None

    never_called: list[str] = field(default_factory=list)  # of the ops that were swapped in


@dataclass(frozen=True)
class Advice:
    text: str  # a whole sentence, with its figure
    saves_ms: float | None = None
    saves_bytes: float | None = None


@dataclass
class Comparison:
    machine: dict[str, Any]  # on a GPU, with its ceilings: `bytes_per_s` and `flops_per_s`
    command: str
    model: str
    task: str  # "asr" or "llm"
    weights: str  # "trained" or "random"
    dtype: str
    baseline: str
    kernels: str
    by: str  # "op" or "layer"
    mode: str  # of every row: "graph", "eager" or, without a GPU, "untimed"
    scopes: list[str]  # the model's, in the order that they run
    notes: list[str] = field(default_factory=list)
    rows: list[Trial] = field(default_factory=list)  # the baseline first
    cells: list[Cell] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)  # at most three

    @property
    def timed(self) -> bool:
        return self.mode != "untimed"

    @property
    def exit_code(self) -> int:
        return int(any(row.status == "FAIL" for row in self.rows))

    def as_json(self) -> dict[str, Any]:
        return {"schema": SCHEMA, **as_json(self)}


def read_comparison(file: Path) -> Comparison:
    """What `hw compare --json` wrote."""
    try:
        document = json.loads(file.read_bytes())
        if (schema := document.pop("schema")) != SCHEMA:
            raise UserError(f"{file} has schema {schema}, and this version reads {SCHEMA}")
        for key, kind in (("rows", Trial), ("cells", Cell), ("advice", Advice)):
            document[key] = [kind(**each) for each in document.get(key, [])]
        comparison = Comparison(**document)
        machine = {"device", *["bytes_per_s", "flops_per_s"] * comparison.timed}
        if not (is_a(comparison, Comparison) and comparison.rows and machine <= comparison.machine.keys()):
            raise ValueError
        if not {cell.scope for cell in comparison.cells} <= set(comparison.scopes):
            raise ValueError
        return comparison
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except (ValueError, TypeError, KeyError, AttributeError) as error:
        raise UserError(f"{file} is not what `hw compare --json` writes") from error


def is_a(value: Any, kind: Any) -> bool:
    """Whether a value, and all that it holds, has the annotated type. JSON may give an int for a float."""
    if is_dataclass(kind):
        return all(is_a(getattr(value, each.name), each.type) for each in fields(kind))
    if get_origin(kind) is list:
        return isinstance(value, list) and all(is_a(each, *get_args(kind)) for each in value)
    if get_origin(kind) is dict:
        return isinstance(value, dict)
    return isinstance(value, kind) or (isinstance(value, int) and isinstance(0.0, kind))
