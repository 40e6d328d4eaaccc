"""A benchmark's results, worded for a person to read."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from itertools import groupby

from hw_course.bench.ops import OpRow
from hw_course.bench.row import Row
from hw_course.reports.document import Column, Document, Part, Span, Table, status
from hw_course.reports.report import Report
from hw_course.reports.units import duration, rate
from hw_course.reports.worst_clips import worst_clips
from hw_kernels.plan import UNFUSED

WHY_NEVER_CALLED = "A fused kernel does their work, or this run does not need them."
KERNELS, RESULT = Column("kernels", "kernels", is_label=True), Column("result", "status", status)
ACCURACY = [
    KERNELS,
    RESULT,
    Column("WER", "wer", "{:.2%}".format),
    Column("perplexity", "perplexity", "{:.4g}".format),
    Column("top-1 agreement", "top1_agreement", "{:.0%}".format),
    Column("logit error", "logit_error", "{:.1e}".format),
]
SPEED = [
    KERNELS,
    Column("mode", "mode"),
    Column("tokens/s", "tokens_per_s", rate),
    Column("first token", "first_token_ms", duration),
    Column("step", "step_ms", duration),
    Column("total", "total_ms", duration),
    Column("spread", "spread", "{:.0%}".format),
    Column("real-time factor", "real_time_factor", "{:.2g}".format),
    Column("share of floor", "floor_share", "{:.0%}".format),
    Column("peak GB", "peak_bytes", lambda nbytes: f"{nbytes / 1e9:.2f}"),
]
OP_COLUMNS = [
    Column("op", "op", is_label=True),
    Column("case", "case", is_label=True),
    KERNELS,
    RESULT,
    Column("µs", "time_us", rate),
    Column("GB/s", "gb_per_s", rate),
    Column("TFLOP/s", lambda row: row.tflop_per_s or None, rate),
    Column("share of roofline", "floor_share", "{:.0%}".format),
    Column("PyTorch µs", "peer_us", rate),
]


def benchmark_document(report: Report[Row], verbose: bool = False) -> Document:
    """With `verbose`, each plan's calls are listed too. Failures come last, where they will be seen."""
    machine, parts = report.machine, list[Part]()
    for _, group in groupby(report.rows, key=lambda row: (row.model, row.notes[:1])):
        parts += one_model(list(group), verbose)
    for row in report.rows:
        if row.failures:
            parts.append(Span(f"\nFAIL: {row.kernels} on {row.model}: {'; '.join(row.failures)}.", "bad"))
        if call := row.culprit:
            where = f"The first wrong call is {call['op']} in {call['scope']}."
            parts += [Span(f"{where} To run it again on the same inputs:"), Span(call["replay"], "strong")]
    versions = f"{machine['device']}, torch {machine['torch']}, Triton {machine['triton'] or 'absent'}"
    return Document(notes=[versions], parts=parts)


def one_model(rows: Sequence[Row], verbose: bool) -> Iterator[Part]:
    first, notes = rows[0], list(dict.fromkeys(note for row in rows for note in row.notes))
    heading = f"{first.model}: {first.weights} weights, {first.dtype}, batch {first.batch}"
    if any(row.mode == "interpreted" for row in rows):
        heading += ", interpreted"
        notes.append("An interpreter's time is no measure of a kernel's speed on a GPU.")
    yield Span(f"\n{heading}", "strong")
    yield from (Span(note, "quiet") for note in notes)
    for row in rows:
        if lines := [*details(row), *(calls(row) if verbose else ())]:
            yield Span(f"  {row.kernels}", "strong")
            yield from (Span(f"    {line.text}", line.tone) for line in lines)
    yield Table(rows, ACCURACY)
    if any(row.mode for row in rows):
        yield Table(rows, SPEED)
    yield worst_clips((row.kernels, row) for row in rows)


def details(row: Row) -> Iterator[Span]:
    if row.sample is not None:
        yield Span(f'"{" ".join(row.sample.split())[:100]}"')
    if row.todo:
        yield Span(f"TODO: {', '.join(row.todo)}", "warning")
    if row.eager_because:
        yield Span(f"No CUDA graph: {row.eager_because}.")
    if row.never_called:
        ops = ", ".join(row.never_called)
        yield Span(f"Never called, and so not tested here: {ops}. {WHY_NEVER_CALLED}", "warning")


def calls(row: Row) -> Iterator[Span]:
    by_backend = defaultdict(list)
    for op, counts in row.calls.items():
        for backend in filter(counts.get, counts):
            by_backend[backend].append(f"{op}×{counts[backend]}")
    for backend, ops in by_backend.items():
        label = "run as their parts" if backend == UNFUSED else f"run by {backend}"
        yield Span(f"{label}: {', '.join(ops)}", "quiet")


def ops_document(report: Report[OpRow]) -> Document:
    machine = report.machine
    if machine["device"] == "cpu":
        note = "On the CPU, with the exchange of arrays. This says nothing of a TPU or an Apple GPU."
    else:
        copy, matmul = machine["bytes_per_s"] / 1e9, machine["flops_per_s"] / 1e12
        note = f"{machine['device']} copies {copy:,.0f} GB/s and multiplies {matmul:,.0f} TFLOP/s"
    failures = [
        Span(f"FAIL: {row.op} from {row.kernels}, on '{row.case}': {failure}.", "bad")
        for row in report.rows
        for failure in row.failures
    ]
    return Document(notes=[note], parts=[Table(report.rows, OP_COLUMNS), *failures])
