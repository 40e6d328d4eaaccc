"""A comparison's tables and lists, worded once for the terminal, the report and the demo."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace

from hw_course.compare.result import Comparison, Trial
from hw_course.reports.document import Column, Document, LabelledLines, Span, Table, status
from hw_course.reports.units import duration, error, rate, share, signed, size
from hw_course.reports.worst_clips import worst_clips

MODES = {"graph": "in CUDA graphs", "eager": "launched from Python", "untimed": "not timed"}
SWAP = Column("swap", "name", meaning="What is swapped into the baseline.", is_label=True)
RESULT = Column("result", "status", status, "Whether the errors are within their limits.")


def comparison_document(comparison: Comparison) -> Document:
    rows = comparison.rows
    model = f"{comparison.model} with {comparison.weights} weights in {comparison.dtype}"
    speed = f"{'Speed' if comparison.timed or comparison.predicted_for else 'Memory traffic'}, one swap at a time"
    return Document(
        title=f"{comparison.kernels} against {comparison.baseline}, by {comparison.by}",
        notes=[f"{model}, on {comparison.machine['device']}, {MODES[comparison.mode]}", *comparison.notes],
        parts=[
            Table(rows, [SWAP, *speed_columns(comparison)], speed),
            Table(rows, [SWAP, RESULT, *accuracy_columns()], "Accuracy"),
            worst_clips((row.name, row) for row in rows),
            *over_library(comparison),
            *lists([*rows, *comparison.over_library]),
        ],
        conclusion_heading="What to work on next",
        conclusions=[advice.text for advice in comparison.advice],
    )


def row_in_brief(row: Trial) -> str:
    """One line for a row that has just finished. The tables must wait for all the rows."""
    if row.failures:
        return f"{row.name}: {row.status}, {row.failures[0]}"
    if row.launches is None:
        return f"{row.name}: {row.status}"
    if row.change_ms is not None:
        return f"{row.name}: {row.status}, change in time: {time_change(row.change_ms, row).text}"
    change = (row.own_change_bytes or 0) + (row.fusion_change_bytes or 0)
    return f"{row.name}: {row.status}, change in bytes moved: {bytes_change(change, row).text}"


def over_library(comparison: Comparison) -> list[Table]:
    """The student's kernels all together, laid over `library`. Only a GPU gives this table."""
    rows = comparison.over_library
    plan = Column("against library", "name", meaning="PyTorch's own kernels, and then yours.", is_label=True)
    columns = [plan, RESULT, *speed_columns(replace(comparison, rows=rows))]
    return [Table(rows, columns, "Your kernels, laid over library")] if rows else []


def lists(rows: list[Trial]) -> tuple[LabelledLines, LabelledLines, LabelledLines]:
    undone, never_called = {row.name: row.undone for row in rows}, {row.name: row.never_called for row in rows}
    return (
        LabelledLines("Fusions that a swap undoes", shared_lines(undone), "quiet"),
        LabelledLines("Swapped in but never called, and so not tested", shared_lines(never_called), "warning"),
        LabelledLines("Failures", [(row.name, failure) for row in rows for failure in row.failures], "bad"),
    )


def shared_lines(ops_by_row: dict[str, list[str]]) -> list[tuple[str, str]]:
    """Rows that have the same ops share one line, as most layers do."""
    names = defaultdict(list)
    for name, ops in ops_by_row.items():
        if ops:
            names[", ".join(ops)].append(name)
    return [(", ".join(rows), ops) for ops, rows in names.items()]


def speed_columns(comparison: Comparison) -> list[Column]:
    if not comparison.timed:
        return [
            Column("bytes moved", "bytes_moved", size, "The bytes that one run loads and stores."),
            *change_columns(comparison, "bytes moved", bytes_change, "own_change_bytes", "fusion_change_bytes"),
            Column("launches", "launches", "{:,}".format, "The kernels that one run launches."),
            Column("predicted time", "predicted_ms", duration, f"Of one run on the {comparison.predicted_for}."),
            Column("predicted change", "predicted_change_ms", predicted_change, "Against the baseline."),
            Column("predicted tokens/s", "predicted_tokens_per_s", rate, "While decoding."),
        ]
    roofline = "The least time that the swapped kernels could take, over their time. The baseline counts all kernels."
    return [
        Column("time", "total_ms", duration, "The median run, from end to end."),
        Column("spread", "spread_ms", duration, "The width of the middle half of the runs' times."),
        *change_columns(comparison, "time", time_change, "own_change_ms", "fusion_change_ms"),
        Column("kernel time", "kernel_ms", duration, "The time in which the GPU was busy."),
        Column("launch overhead", "overhead_ms", duration, "The time in which the GPU waited."),
        Column("share of roofline", "floor_share", share, roofline),
    ]


def change_columns(
    comparison: Comparison, quantity: str, form: Callable[[float, Trial], Span], own: str, fusion: str
) -> list[Column]:
    """The change against the baseline. If a swap undoes a fusion, the change is also shown in its two parts."""

    def sum_of(*fields: str) -> Callable[[Trial], Span | None]:
        def cell(row: Trial) -> Span | None:
            if getattr(row, fields[0]) is None:
                return None
            span = form(sum(getattr(row, name) or 0 for name in fields), row)
            # Any kernel would have undone the fusion, so a change that includes it is neither good nor bad.
            return Span(span.text) if fusion in fields and row.undone and span.tone != "quiet" else span

        return cell

    whole = Column("change", sum_of(own, fusion), meaning=f"The change in {quantity}, against the baseline.")
    if not any(row.undone for row in comparison.rows):
        return [whole]
    return [
        whole,
        Column("from the kernels", sum_of(own), meaning="The part of the change that the swapped kernels cause."),
        Column("from undone fusions", sum_of(fusion), meaning="The part that comes from splitting a fusion."),
    ]


def time_change(ms: float, row: Trial) -> Span:
    return Span("within noise", "quiet") if abs(ms) <= (row.noise_ms or 0) else cost(ms, duration)


def predicted_change(ms: float) -> Span:
    return cost(ms, duration) if abs(ms) > 1e-6 else Span("none", "quiet")


def bytes_change(nbytes: float, row: Trial) -> Span:
    return cost(nbytes, size) if nbytes else Span("none", "quiet")


def cost(change: float, form: Callable[[float], str]) -> Span:
    return Span(signed(change, form), "bad" if change > 0 else "good")


def accuracy_columns() -> list[Column]:
    def score_change(form: str) -> Callable[[float], Span]:
        return lambda change: Span(signed(change, form.format)) if change else Span("none", "quiet")

    return [
        Column(
            "op error", "op_error", error, "The worst swapped op's error, against the reference on the same inputs."
        ),
        Column("logit error", "logit_error", error, "The error in the model's output."),
        Column("routing agreement", "routing_agreement", "{:.1%}".format, "How often a token keeps the same experts."),
        Column("WER", "wer", "{:.2%}".format, "The word error rate."),
        Column("WER change", "wer_change", score_change("{:.2%}"), "Against the baseline."),
        Column("perplexity", "perplexity", "{:.5g}".format, "Lower is better."),
        Column("perplexity change", "perplexity_change", score_change("{:.2g}"), "Against the baseline."),
    ]
