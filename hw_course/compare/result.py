"""What a comparison finds. docs/compare.md defines each field. A field that does not apply is None."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from hw_course.harness.files import read_file
from hw_course.reports.report import PASS, SCHEMA, Report
from hw_kernels.errors import UserError

Amount = int | float  # of bytes or FLOPs; a whole number stays whole, and so is never rounded in JSON


@dataclass
class Cell:
    """One op in one layer, over one run."""

    scope: str
    op: str
    backend: str
    swapped: bool  # the baseline has something else here
    calls: int
    launches: int
    flops: Amount
    least_bytes: Amount  # each input read once, and each output written once
    has_parts: bool = False  # the op called other ops, and this cell's figures include those calls
    bytes_moved: Amount | None = None  # counted only without a GPU
    baseline_bytes_moved: Amount | None = None
    kernel_ms: float | None = None
    baseline_kernel_ms: float | None = None
    floor_ms: float | None = None
    error: float | None = None  # against the reference, on the same inputs; only where swapped
    error_limit: float | None = None
    predicted_ms: float | None = None  # only without a GPU
    baseline_predicted_ms: float | None = None

    @property
    def floor_share(self) -> float | None:
        return self.floor_ms / self.kernel_ms if self.floor_ms is not None and self.kernel_ms else None

    @property
    def added(self) -> float:
        """How much more this cell takes than the baseline's cell: in milliseconds or, without a GPU, in bytes."""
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
    status: str = PASS  # or FAIL, or NOT RUN
    failures: list[str] = field(default_factory=list)
    undone: list[str] = field(default_factory=list)  # the baseline's fusions that the swap breaks up

    total_ms: float | None = None
    spread_ms: float | None = None
    kernel_ms: float | None = None  # the time in which the GPU was busy
    overhead_ms: float | None = None  # the time in which the GPU waited for a launch
    change_ms: float | None = None  # against the baseline: the sum of the next two
    own_change_ms: float | None = None  # what the swapped kernels add
    fusion_change_ms: float | None = None  # what the undone fusions add, whoever's kernels then run
    noise_ms: float | None = None
    verdict: str | None = None  # on `own_change_ms`: "slower", "faster" or "within noise"
    floor_share: float | None = None  # of the swapped kernels; for the baseline, of all

    launches: int | None = None
    bytes_moved: Amount | None = None
    own_change_bytes: Amount | None = None
    fusion_change_bytes: Amount | None = None

    logit_error: float | None = None
    op_error: float | None = None  # the worst of the swapped cells
    routing_agreement: float | None = None
    wer: float | None = None
    wer_change: float | None = None
    perplexity: float | None = None
    perplexity_change: float | None = None

    never_called: list[str] = field(default_factory=list)  # ops that were swapped in, but never ran

    predicted_ms: float | None = None  # only without a GPU
    predicted_change_ms: float | None = None
    predicted_tokens_per_s: float | None = None  # while decoding

    wer_clip: str | None = None  # the clip with the most word errors
    wer_said: str | None = None  # that clip's two texts, normalised
    wer_heard: str | None = None


@dataclass(frozen=True)
class Advice:
    text: str  # a whole sentence, with its figure
    saves_ms: float | None = None
    saves_bytes: Amount | None = None


@dataclass
class Comparison(Report[Trial]):
    rows: list[Trial]  # the baseline comes first
    command: str
    model: str
    task: str  # "asr" or "llm"
    weights: str  # "trained" or "random"
    dtype: str
    baseline: str
    kernels: str
    by: str  # "op" or "layer"
    mode: str  # every row ran in this mode: "graph", "eager" or, without a GPU, "untimed"
    scopes: list[str]  # the model's, in the order that they run
    notes: list[str] = field(default_factory=list)
    cells: list[Cell] = field(default_factory=list)
    advice: list[Advice] = field(default_factory=list)  # at most three
    over_library: list[Trial] = field(default_factory=list)  # on a GPU: `library` alone, and with the student's kernels
    predicted_for: str | None = None  # the card, if the comparison has predicted times

    @property
    def timed(self) -> bool:
        return self.mode != "untimed"

    @property
    def exit_code(self) -> int:
        return Report(self.machine, [*self.rows, *self.over_library]).exit_code

    def csv_records(self) -> list[dict[str, Any]]:
        """Each record says where it is from, so that the files of several comparisons can be joined."""
        source = {"model": self.model, "device": self.machine["device"], "mode": self.mode}
        return [record | source for record in super().csv_records()]


def read_comparison(file: Path) -> Comparison:
    """Read what `hw compare --json` wrote."""
    advice = "it is not what `hw compare --json` writes"
    comparison = read_file(file, Comparison, "JSON", schema=SCHEMA, if_invalid=advice)
    machine = {"device", "bytes_per_s", "flops_per_s"} if comparison.timed else {"device"}
    scopes = {cell.scope for cell in comparison.cells}
    if not (comparison.rows and machine <= comparison.machine.keys() and scopes <= set(comparison.scopes)):
        raise UserError(f"{file}: {advice}")
    return comparison
