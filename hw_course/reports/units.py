"""Numbers as people read them."""

from collections.abc import Callable


def duration(ms: float) -> str:
    return microseconds(1e3 * ms)


def microseconds(us: float) -> str:
    return in_units(us, ("µs", "ms", "s"))


def size(nbytes: float) -> str:
    return in_units(nbytes, ("B", "kB", "MB", "GB", "TB"))


def rate(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"


def error(value: float) -> str:
    return f"{value:.1e}" if value else "0"


def share(fraction: float) -> str:
    if 0 < fraction < 0.001:
        return "<0.1%"
    return f"{fraction:.1%}" if 0 < fraction < 0.1 else f"{fraction:.0%}"


def signed(value: float, form: Callable[[float], str]) -> str:
    return ("−" if value < 0 else "+") + form(abs(value))


def counted(count: int | None, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def in_units(value: float, units: tuple[str, ...]) -> str:
    """About three digits, in the unit that suits. Each unit is a thousand times the unit before it."""
    if abs(value) >= 999.5 and len(units) > 1:
        return in_units(value / 1e3, units[1:])
    decimals = 0 if abs(value) >= 99.95 or not value else 1 if abs(value) >= 9.995 else 2
    return f"{value:.{decimals}f} {units[0]}"
