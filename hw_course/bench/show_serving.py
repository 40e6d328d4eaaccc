"""The table of `hw bench serve`, and its chart of which request held which seat when."""

from collections.abc import Iterator
from string import ascii_letters

from hw_course.bench.serve import ServingRow
from hw_course.reports.document import Column, Document, Part, Span, Table, status
from hw_course.reports.report import Report

CHART_SEATS, CHART_WIDTH = 16, 68
COLUMNS = [
    Column("kernels", "kernels", is_label=True),
    Column("status", "status", status, is_label=True),
    Column("tokens/s", "tokens_per_s", "{:,.0f}".format),
    Column("in fixed batches", "fixed_batch_tokens_per_s", "{:,.0f}".format),
    Column("at the floor", "floor_tokens_per_s", "{:,.0f}".format),
    Column("GPU idle", "idle_share", "{:.1%}".format),
    Column("first token, median ms", "first_token_ms", "{:,.1f}".format),
    Column("first token, p99 ms", "first_token_p99_ms", "{:,.1f}".format),
    Column("between tokens, median ms", "between_tokens_ms", "{:,.1f}".format),
    Column("between tokens, p99 ms", "between_tokens_p99_ms", "{:,.1f}".format),
]


def serving_document(report: Report[ServingRow]) -> Document:
    first = report.rows[0]
    notes = [f"{first.requests} requests arrive at once, for {first.batch} seats. The weights are {first.weights}."]
    if report.machine["device"] == "cpu":
        notes.append("A CPU's times say nothing of a GPU's speed.")
    notes += [note for row in report.rows for note in row.notes]
    parts: list[Part] = [Table(report.rows, COLUMNS)]
    parts += [Span(f"FAIL: {row.kernels}: {failure}", "bad") for row in report.rows for failure in row.failures]
    if drawn := [row for row in report.rows if row.stays]:
        parts += chart(drawn[-1])
    return Document(f"{first.model} on {report.machine['device']}", notes, parts)


def chart(row: ServingRow) -> Iterator[Span]:
    total_ms, seats = max(stay.end_ms for stay in row.stays), min(row.batch, CHART_SEATS)
    yield Span(f"\nThe first {seats} seats with {row.kernels}, over {total_ms:,.0f} ms.", "strong")
    yield Span("Each letter is one request, and a dot is an empty seat.", "quiet")
    moments = [(column + 0.5) * total_ms / CHART_WIDTH for column in range(CHART_WIDTH)]
    for seat in range(seats):
        stays = [stay for stay in row.stays if stay.seat == seat]
        holders = (next((x.request for x in stays if x.start_ms <= ms < x.end_ms), None) for ms in moments)
        letters = ("." if holder is None else ascii_letters[holder % len(ascii_letters)] for holder in holders)
        yield Span(f"seat {seat:>2}  {''.join(letters)}")
