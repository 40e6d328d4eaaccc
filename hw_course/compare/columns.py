"""The ablation table's headings and figures, worded once for the terminal, the report and the demo."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from hw_course.compare.result import Comparison, Trial

Tone = Literal["plain", "good", "bad", "quiet"]
TONES: dict[str, Tone] = {"PASS": "good", "FAIL": "bad"}
NEVER_CALLED = "Swapped in but never called, and so not tested"


@dataclass(frozen=True)
class Figure:
    text: str = ""
    tone: Tone = "plain"


@dataclass(frozen=True)
class Column:
    heading: str
    meaning: str
    figures: list[Figure]  # one for each row


@dataclass(frozen=True)
class Table:
    names: Column
    speed: list[Column]
    accuracy: list[Column]


def table(comparison: Comparison) -> Table:
    """A row for each trial, and only the columns in which some row has a figure."""
    rows = comparison.rows
    speed = time_columns(rows) if comparison.timed else traffic_columns(rows)
    return Table(
        Column("swap", "What is swapped into the baseline.", [Figure(row.name) for row in rows]),
        [column for column in speed if applies(column)],
        [column for column in accuracy_columns(rows) if applies(column)],
    )


def applies(column: Column) -> bool:
    return any(figure.text for figure in column.figures)


def time_columns(rows: list[Trial]) -> list[Column]:
    def against_noise(changes: list[float | None]) -> list[Figure]:
        return [time_change(ms, row.noise_ms) for ms, row in zip(changes, rows, strict=True)]

    changes = against_noise([row.change_ms for row in rows])
    return [
        Column("time", "The median run, from end to end.", plain([row.total_ms for row in rows], duration)),
        Column("spread", "How much the runs differ.", plain([row.spread_ms for row in rows], duration)),
        Column("change", "In time, against the baseline.", unblamed(changes, rows)),
        *causes(
            rows,
            own=against_noise([row.own_change_ms for row in rows]),
            fusions=against_noise([row.fusion_change_ms for row in rows]),
        ),
        Column("kernel time", "The card was busy.", plain([row.kernel_ms for row in rows], duration)),
        Column("launch overhead", "The card waited.", plain([row.overhead_ms for row in rows], duration)),
        Column(
            "share of roofline",
            "The least time that the swapped kernels could take, over their time. For the baseline, all kernels.",
            plain([row.floor_share for row in rows], share),
        ),
    ]


def traffic_columns(rows: list[Trial]) -> list[Column]:
    own, fusions = [row.own_change_bytes for row in rows], [row.fusion_change_bytes for row in rows]
    both = [None if mine is None else mine + (theirs or 0) for mine, theirs in zip(own, fusions, strict=True)]
    changes = [*map(size_change, both)]
    return [
        Column("bytes moved", "Loaded and stored, in one run.", plain([row.bytes_moved for row in rows], size)),
        Column("change", "In bytes moved, against the baseline.", unblamed(changes, rows)),
        *causes(rows, own=[*map(size_change, own)], fusions=[*map(size_change, fusions)]),
        Column("launches", "Of kernels, in one run.", plain([row.launches for row in rows], "{:,}".format)),
    ]


def unblamed(changes: list[Figure], rows: list[Trial]) -> list[Figure]:
    """An undone fusion is nobody's fault, so a change that holds one is neither good nor bad."""
    pairs = zip(changes, rows, strict=True)
    return [Figure(change.text) if row.undone and change.tone != "quiet" else change for change, row in pairs]


def causes(rows: list[Trial], own: list[Figure], fusions: list[Figure]) -> list[Column]:
    """The change in its two parts, if any row has two."""
    if not any(row.undone for row in rows):
        return []
    return [
        Column("from the kernels", "The part of the change that the swapped kernels cause.", own),
        Column(
            "from undone fusions",
            "The part that any kernel would cause, by breaking up a fusion.",
            unblamed(fusions, rows),
        ),
    ]


def accuracy_columns(rows: list[Trial]) -> list[Column]:
    return [
        Column(
            "result",
            "Whether the errors are within their limits.",
            [Figure(row.status, TONES.get(row.status, "plain")) for row in rows],
        ),
        Column(
            "op error",
            "The worst swapped op's, against the reference on the same inputs.",
            plain([row.op_error for row in rows], error),
        ),
        Column("logit error", "The error in the model's output.", plain([row.logit_error for row in rows], error)),
        Column(
            "routing agreement",
            "How often a token still goes to the same experts.",
            plain([row.routing_agreement for row in rows], "{:.1%}".format),
        ),
        Column("WER", "The word error rate.", plain([row.wer for row in rows], "{:.2%}".format)),
        Column("WER change", "Against the baseline.", [score_change(row.wer_change, "{:+.2%}") for row in rows]),
        Column("perplexity", "Lower is better.", plain([row.perplexity for row in rows], "{:.5g}".format)),
        Column(
            "perplexity change",
            "Against the baseline.",
            [score_change(row.perplexity_change, "{:+.2g}") for row in rows],
        ),
    ]


def plain(values: list[float | None], form: Callable[[float], str]) -> list[Figure]:
    return [Figure() if value is None else Figure(form(value)) for value in values]


def time_change(ms: float | None, noise_ms: float | None) -> Figure:
    if ms is None:
        return Figure()
    return Figure("within noise", "quiet") if abs(ms) <= (noise_ms or 0) else cost(ms, duration)


def size_change(nbytes: float | None) -> Figure:
    if nbytes is None:
        return Figure()
    return cost(nbytes, size) if nbytes else Figure("none", "quiet")


def score_change(change: float | None, form: str) -> Figure:
    if change is None:
        return Figure()
    return Figure(form.format(change).replace("-", "−")) if change else Figure("none", "quiet")


def cost(change: float, form: Callable[[float], str]) -> Figure:
    return Figure(signed(change, form), "bad" if change > 0 else "good")


def signed(value: float, form: Callable[[float], str]) -> str:
    return ("−" if value < 0 else "+") + form(abs(value))


def duration(ms: float) -> str:
    return in_units(1e3 * ms, ("µs", "ms", "s"))


def size(nbytes: float) -> str:
    return in_units(nbytes, ("B", "kB", "MB", "GB", "TB"))


def error(value: float) -> str:
    return f"{value:.1e}" if value else "0"


def share(fraction: float) -> str:
    if 0 < fraction < 0.001:
        return "<0.1%"
    return f"{fraction:.1%}" if 0 < fraction < 0.1 else f"{fraction:.0%}"


def in_units(value: float, units: tuple[str, ...]) -> str:
    """About three digits, in the unit that suits. Each unit is a thousand of the one before."""
    if abs(value) >= 999.5 and len(units) > 1:
        return in_units(value / 1e3, units[1:])
    decimals = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f} {units[0]}"


def title(comparison: Comparison) -> str:
    return f"{comparison.kernels} against {comparison.baseline}, by {comparison.by}"


def setting(comparison: Comparison) -> str:
    """What was run, where, and how."""
    modes = {"graph": "in CUDA graphs", "eager": "launched from Python", "untimed": "not timed"}
    model = f"{comparison.model} with {comparison.weights} weights in {comparison.dtype}"
    return f"{model}, on {comparison.machine['device']}, {modes[comparison.mode]}"


def undone_fusions(comparison: Comparison) -> list[tuple[str, str]]:
    return shared_lines({row.name: row.undone for row in comparison.rows})


def never_called(comparison: Comparison) -> list[tuple[str, str]]:
    return shared_lines({row.name: row.never_called for row in comparison.rows})


def shared_lines(ops_by_row: dict[str, list[str]]) -> list[tuple[str, str]]:
    """(rows, the ops of each). Layers mostly have the same ops, and so share a line."""
    names = defaultdict(list)
    for name, ops in ops_by_row.items():
        if ops:
            names[", ".join(ops)].append(name)
    return [(", ".join(rows), ops) for ops, rows in names.items()]


def failures(comparison: Comparison) -> list[tuple[str, str]]:
    return [(row.name, failure) for row in comparison.rows for failure in row.failures]
