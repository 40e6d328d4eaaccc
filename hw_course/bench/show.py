"""A benchmark's results, for a person to read."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import groupby
from typing import Any

from rich import box
from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from hw_course.bench.ops import OpsReport
from hw_course.bench.report import NOT_RUN, WHY_NEVER_CALLED, Report, Row
from hw_kernels.plan import UNFUSED

STYLES = {"PASS": "bold green", "FAIL": "bold red", "TODO": "bold yellow", NOT_RUN: "bold yellow", "PEER": "dim"}


def duration(ms: float) -> str:
    return f"{ms / 1e3:.1f} s" if ms >= 1e3 else f"{ms:.3g} ms"


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


Columns = dict[str, tuple[str, Callable[[Any], str]]]  # field -> heading, format
ACCURACY: Columns = {
    "wer": ("WER", "{:.2%}".format),
    "perplexity": ("perplexity", "{:.4g}".format),
    "top1_agreement": ("top-1 agreement", "{:.0%}".format),
    "logit_error": ("logit error", "{:.1e}".format),
}
SPEED: Columns = {
    "tokens_per_s": ("tokens/s", rate),
    "first_token_ms": ("first token", duration),
    "step_ms": ("step", duration),
    "total_ms": ("total", duration),
    "spread": ("spread", "{:.0%}".format),
    "real_time_factor": ("real-time factor", "{:.2g}".format),
    "floor_share": ("share of floor", "{:.0%}".format),
    "peak_bytes": ("peak GB", lambda nbytes: f"{nbytes / 1e9:.2f}"),
}


def show(report: Report, console: Console, verbose: bool = False) -> None:
    """With `verbose`, each plan's calls are listed too."""
    machine = report.machine
    console.print(f"{machine['device']}, torch {machine['torch']}, Triton {machine['triton'] or 'absent'}", style="dim")
    for _, group in groupby(report.rows, key=lambda row: (row.model, row.notes[:1])):
        show_model(list(group), console, verbose)
    for row in report.rows:  # last, where they will be seen
        if row.failures:
            console.print(
                f"\nFAIL: {row.kernels} on {row.model}: {'; '.join(row.failures)}.", style="red", soft_wrap=True
            )
        if row.culprit:
            console.print(
                "The first wrong call is {op} in {scope}. To run it again on the same inputs:".format(**row.culprit)
            )
            console.print(row.culprit["replay"], style="bold", soft_wrap=True)


def show_model(rows: Sequence[Row], console: Console, verbose: bool) -> None:
    first, notes = rows[0], list(dict.fromkeys(note for row in rows for note in row.notes))
    heading = f"{first.model}: {first.weights} weights, {first.dtype}, batch {first.batch}"
    if any(row.mode == "interpreted" for row in rows):
        heading += ", interpreted"
        notes.append("An interpreter's time is no measure of a kernel's speed on a GPU.")
    console.print(f"\n{heading}", style="bold")
    for note in notes:
        console.print(note, style="dim")
    for row in rows:
        if lines := [*details(row), *(calls(row) if verbose else ())]:
            console.print(Text(f"  {row.kernels}", "bold"))
            console.print(Padding(Text("\n").join(lines), (0, 0, 0, 4), expand=False))
    console.print()
    console.print(table(rows, "result", lambda row: Text(row.status, STYLES[row.status]), ACCURACY))
    console.print()
    console.print(table(rows, "mode", lambda row: Text(row.mode or ""), SPEED))


def table(rows: Sequence[Row], heading: str, cell: Callable[[Row], Text], columns: Columns) -> Table:
    shown = {key: column for key, column in columns.items() if any(getattr(row, key) is not None for row in rows)}
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1), collapse_padding=True)
    result.add_column("kernels", overflow="fold")
    result.add_column(heading, no_wrap=True)
    for title, _ in shown.values():
        result.add_column(title.replace(" ", "\n", 1), justify="right", no_wrap=True)
    for row in rows:
        figures = ("" if getattr(row, key) is None else form(getattr(row, key)) for key, (_, form) in shown.items())
        result.add_row(Text(row.kernels), cell(row), *figures)
    return result


def details(row: Row) -> Iterator[Text]:
    if row.sample is not None:
        yield Text(f'"{" ".join(row.sample.split())[:100]}"', "italic")
    if row.todo:
        yield Text(f"TODO: {', '.join(row.todo)}", "yellow")
    if row.eager_because:
        yield Text(f"No CUDA graph: {row.eager_because}.")
    if row.never_called:
        yield Text(f"Never called, and so not tested here: {', '.join(row.never_called)}. {WHY_NEVER_CALLED}", "yellow")


def calls(row: Row) -> Iterator[Text]:
    by_backend = defaultdict(list)
    for op, counts in row.calls.items():
        for backend in filter(counts.get, counts):
            by_backend[backend].append(f"{op}×{counts[backend]}")
    for backend, ops in by_backend.items():
        yield Text(f"{'run as their parts' if backend == UNFUSED else f'run by {backend}'}: {', '.join(ops)}", "dim")


def show_ops(report: OpsReport, console: Console) -> None:
    machine = report.machine
    if machine["device"] == "cpu":
        console.print(
            "On the CPU, with the exchange of arrays. This says nothing of a TPU or an Apple GPU.", style="dim"
        )
    else:
        copy, matmul = machine["bytes_per_s"] / 1e9, machine["flops_per_s"] / 1e12
        console.print(f"{machine['device']} copies {copy:,.0f} GB/s and multiplies {matmul:,.0f} TFLOP/s", style="dim")
    result = Table("op", "case", "kernels", "", box=box.SIMPLE_HEAD, show_edge=False, collapse_padding=True)
    for title in ("µs", "GB/s", "TFLOP/s", "share of\nroofline", "PyTorch\nµs"):
        result.add_column(title, justify="right", no_wrap=True)
    for row in report.rows:
        rates = rate(row.time_us), rate(row.gb_per_s), rate(row.tflop_per_s) if row.tflop_per_s else ""
        status, share = Text(row.status, STYLES[row.status]), f"{row.floor_share:.0%}" if row.floor_share else ""
        result.add_row(row.op, row.case, Text(row.kernels), status, *rates, share, rate(row.peer_us))
    console.print(result)
