"""A comparison, for a person to read in a terminal."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from hw_course.compare.columns import (
    NEVER_CALLED,
    Column,
    failures,
    never_called,
    setting,
    table,
    title,
    undone_fusions,
)
from hw_course.compare.result import Comparison

STYLES = {"plain": "", "good": "green", "bad": "red", "quiet": "dim"}


def show_comparison(comparison: Comparison, console: Console) -> None:
    console.print(Text(title(comparison), "bold"))
    for line in (setting(comparison), *comparison.notes):
        console.print(Text(line, "dim"))

    ablation = table(comparison)
    for columns in filter(None, (ablation.speed, ablation.accuracy)):
        for part in fitted(ablation.names, columns, console):
            console.print()
            console.print(part)

    advice = [(f"{number}.", each.text) for number, each in enumerate(comparison.advice, 1)]
    show_list("Fusions that a swap undoes", undone_fusions(comparison), "dim", console)
    show_list(NEVER_CALLED, never_called(comparison), "yellow", console)
    show_list("Failures", failures(comparison), "red", console)
    show_list("What to work on next", advice, "", console)


def fitted(names: Column, columns: Sequence[Column], console: Console) -> list[Table]:
    """Where the terminal is too narrow, the last three columns get a table of their own."""
    whole = grid([names], columns)
    if len(columns) <= 3 or console.measure(whole, options=console.options.update_width(1000)).maximum <= console.width:
        return [whole]
    return [grid([names], columns[:-3]), grid([names], columns[-3:])]


def grid(labels: Sequence[Column], columns: Sequence[Column]) -> Table:
    """A heading is wrapped to the width of its figures. Where room is short, a label folds, and no figure is cut."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column in labels:
        result.add_column(Text(column.heading), overflow="fold")
    for column in columns:
        width = max(8, *(len(figure.text) for figure in column.figures))
        heading = "\n".join(textwrap.wrap(column.heading, width, break_long_words=False))
        result.add_column(Text(heading), justify="right", no_wrap=True)
    for figures in zip(*(column.figures for column in (*labels, *columns)), strict=True):
        result.add_row(*(Text(figure.text, STYLES[figure.tone]) for figure in figures))
    return result


def show_list(heading: str, items: Sequence[tuple[str, str]], style: str, console: Console) -> None:
    if not items:
        return
    lines = Table.grid(padding=(0, 2))
    lines.add_column(overflow="fold", max_width=32)
    lines.add_column(overflow="fold")
    for label, text in items:
        lines.add_row(Text(label), Text(text), style=style)
    console.print()
    console.print(Text(heading, "bold"))
    console.print(lines)
