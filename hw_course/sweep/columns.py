"""A sweep's headings, figures and conclusion, worded once for the terminal and the report."""

from collections import Counter

from hw_course.compare.columns import Column, Figure, applies, duration, plain, share
from hw_course.sweep.result import OK, Outcome, Sweep


def table(sweep: Sweep) -> list[Column]:
    rows, configs = sweep.rows, [row.config for row in sweep.rows]
    columns = [
        *(
            Column(name, "", plain([config.blocks[name] for config in configs], str))
            for name in sweep.present.config.blocks
        ),
        Column("warps", "", plain([config.warps for config in configs], str)),
        Column("stages", "", plain([config.stages for config in configs], str)),
        Column("time", "The median call.", plain([row.time_us for row in rows], microseconds)),
        Column("spread", "The slowest repeat less the fastest.", plain([row.spread for row in rows], "{:.0%}".format)),
        Column(
            "share of roofline",
            "The least time that the call could take, over its time.",
            plain([row.floor_share for row in rows], share),
        ),
        Column("registers", "For each thread.", plain([row.registers for row in rows], str)),
        Column("bytes spilled", "What a thread keeps in memory, for want of registers.", [*map(spills, rows)]),
        Column("shared memory", "For each program.", plain([row.shared_bytes for row in rows], kilobytes)),
        Column("result", "", [result(row) for row in rows]),
    ]
    return [column for column in columns if applies(column)]


def microseconds(us: float) -> str:
    return duration(us / 1e3)


def kilobytes(nbytes: float) -> str:
    return f"{nbytes / 1024:.3g} KB" if nbytes >= 1024 else f"{nbytes} B"


def spills(row: Outcome) -> Figure:
    if row.spilled_bytes is None:
        return Figure()
    return Figure(f"{row.spilled_bytes:,}", "bad" if row.spilled_bytes else "quiet")


def result(row: Outcome) -> Figure:
    if row.status == OK:
        return Figure("yours", "good") if row.present else Figure(OK, "quiet")
    return Figure("yours: " * row.present + row.status, "bad")


def title(sweep: Sweep) -> str:
    return f"{sweep.op} from {sweep.kernels}, over its tiles"


def setting(sweep: Sweep) -> str:
    where = f"on {sweep.card}" if sweep.timed else f"for the {sweep.card}"
    return f"The case '{sweep.case}', {', '.join(map(str, sweep.shapes))} in {sweep.dtype}, {where}"


def failures(sweep: Sweep) -> list[tuple[str, str]]:
    """(how many configs failed in one way, and why)"""
    counts = Counter((row.status, row.reason or "") for row in sweep.rows if row.status != OK)
    return [(f"{status} ({count})", reason) for (status, reason), count in counts.items()]


def conclusion(sweep: Sweep) -> str:
    yours, best = sweep.present, sweep.fastest
    if best is None or best.time_us is None:
        sound = [row for row in sweep.rows if row.status == OK]
        unspilled = sum(not row.spilled_bytes for row in sound)
        return f"Configs that fit and are right: {len(sound)} of {len(sweep.rows)}. Those with no spills: {unspilled}."
    fastest = f"The fastest is {best.config}, at {microseconds(best.time_us)}"
    if yours.time_us is None:
        return f"{fastest}. Yours is not ranked: {yours.reason}."
    if yours is best:
        return f"Yours is the fastest of these, at {microseconds(yours.time_us)}."
    if yours.time_us / best.time_us - 1 <= max(yours.spread or 0, best.spread or 0):
        return f"{fastest}, but yours is within noise of it."
    return f"{fastest}: {yours.time_us / best.time_us:.2f}× as fast as yours, at {microseconds(yours.time_us)}."
