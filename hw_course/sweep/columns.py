"""A sweep's table and conclusion, worded once for the terminal and the report."""

from collections import Counter

from hw_course.harness.timing import LEAST_NOISE
from hw_course.reports.document import Column, Document, LabelledLines, Span, Table
from hw_course.reports.units import microseconds, share
from hw_course.sweep.result import OK, Outcome, Sweep

TOO_CLOSE = 1.15  # for two predicted times


def sweep_document(sweep: Sweep) -> Document:
    where = f"on {sweep.card}" if sweep.timed else f"for the {sweep.card}"
    failures = Counter((row.status, row.reason or "") for row in sweep.rows if not row.ranked_us)
    return Document(
        title=f"{sweep.op} from {sweep.kernels}, over its tiles",
        notes=[f"The case '{sweep.case}', {', '.join(map(str, sweep.shapes))} in {sweep.dtype}, {where}", *sweep.notes],
        parts=[
            Table(sweep.rows, columns(sweep), "Every config, the fastest first", marked=sweep.present),
            LabelledLines("Not ranked", [(f"{status} ({n})", reason) for (status, reason), n in failures.items()]),
        ],
        conclusions=[conclusion(sweep)],
    )


def columns(sweep: Sweep) -> list[Column]:
    def block(name: str) -> Column:
        return Column(name, lambda row: row.config.blocks[name])

    return [
        *map(block, sweep.present.config.blocks),
        Column("warps", lambda row: row.config.warps),
        Column("stages", lambda row: row.config.stages),
        Column("time", "time_us", microseconds, "The median call."),
        Column("spread", "spread", "{:.0%}".format, "The width of the middle half of the times, over the median."),
        Column("share of roofline", "floor_share", share, "The least time that the call could take, over its time."),
        Column("predicted time", "predicted_us", microseconds, "Worked out from the code, and not measured."),
        Column("limit", "limit", meaning="What the prediction says holds this config back."),
        Column("registers", "registers", meaning="For each thread."),
        Column("bytes spilled", "spilled_bytes", spills, "What a thread keeps in memory when its registers are full."),
        Column("shared memory", "shared_bytes", kilobytes, "For each program."),
        Column("result", result),
    ]


def kilobytes(nbytes: float) -> str:
    return f"{nbytes / 1024:.3g} KB" if nbytes >= 1024 else f"{nbytes} B"


def spills(nbytes: int) -> Span:
    return Span(f"{nbytes:,}", "bad" if nbytes else "quiet")


def result(row: Outcome) -> Span:
    if row.status == OK:
        return Span("yours", "good") if row.present else Span(OK, "quiet")
    return Span(f"yours: {row.status}" if row.present else row.status, "bad")


def conclusion(sweep: Sweep) -> str:
    yours, best = sweep.present, sweep.fastest
    if best is None or best.ranked_us is None:
        usable = [row for row in sweep.rows if row.status == OK]
        unspilled = sum(not row.spilled_bytes for row in usable)
        return f"Configs that fit and are right: {len(usable)} of {len(sweep.rows)}. Those with no spills: {unspilled}."
    superlative = "fastest" if sweep.timed else "fastest predicted"
    fastest = f"The {superlative} is {best.config}, at {microseconds(best.ranked_us)}"
    if yours.ranked_us is None:
        return f"{fastest}. Yours is not ranked: {yours.reason}."
    if yours is best:
        return f"Yours is the {superlative} of these, at {microseconds(yours.ranked_us)}."
    ratio = yours.ranked_us / best.ranked_us
    if not sweep.timed and ratio < TOO_CLOSE:
        return f"{fastest}, but yours is too close to it for a prediction to decide."
    if ratio - 1 <= max(yours.spread or 0, best.spread or 0, LEAST_NOISE):
        return f"{fastest}, but yours is within noise of it."
    return f"{fastest}: {ratio:.2f}× as fast as yours, at {microseconds(yours.ranked_us)}."
