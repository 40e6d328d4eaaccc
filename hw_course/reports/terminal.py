"""Draw a document in the terminal."""

import textwrap
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from hw_course.reports.document import Column, Document, LabelledLines, Span, Table

STYLES = {"plain": "", "strong": "bold", "quiet": "dim", "good": "green", "warning": "yellow", "bad": "red"}


def show(document: Document, console: Console) -> None:
    conclusions = document.conclusions
    heading = [Span(document.title, "strong"), *(Span(note, "quiet") for note in document.notes)]
    if document.conclusion_heading:
        numbered = [(f"{number}.", text) for number, text in enumerate(conclusions, 1)]
        ending: Sequence[Span | LabelledLines] = [LabelledLines(document.conclusion_heading, numbered)]
    else:
        ending = [Span(f"\n{text}", "strong") for text in conclusions]

    for part in (*(span for span in heading if span.text), *document.parts, *ending):
        if isinstance(part, Span):
            console.print(styled(part), soft_wrap=True)  # the terminal wraps the line, so a command can be copied
        elif isinstance(part, Table):
            for piece in fitted(part, console):
                console.print("", piece)
        elif part.lines:
            console.print("", Text(part.heading, "bold"), labelled(part), sep="\n")


def styled(span: Span) -> Text:
    return Text(span.text, STYLES[span.tone])


def fitted(table: Table, console: Console) -> list[RichTable]:
    """Where the terminal is too narrow, the last three columns of numbers get a table of their own."""
    labels = [column for column in table.cells if column.is_label]
    numbers = [column for column in table.cells if not column.is_label]
    whole = drawn(table, list(table.cells))
    width = console.measure(whole, options=console.options.update_width(1000)).maximum
    if width <= console.width or len(numbers) <= 3 or not labels:
        return [whole]
    return [drawn(table, labels + numbers[:-3]), drawn(table, labels + numbers[-3:])]


def drawn(table: Table, columns: Sequence[Column]) -> RichTable:
    """A heading is wrapped to the width of its numbers. A label may be wrapped too, but a number is never cut."""
    has_headings = any(column.heading for column in columns)
    result = RichTable(
        box=box.SIMPLE_HEAD, show_header=has_headings, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0)
    )
    for column in columns:
        if column.is_label:
            result.add_column(Text(column.heading), overflow="fold")
        else:
            width = max(8, *(len(span.text) for span in table.cells[column]))
            heading = "\n".join(textwrap.wrap(column.heading, width, break_long_words=False))
            result.add_column(Text(heading), justify="right", no_wrap=True)
    for index, row in enumerate(table.rows):
        cells = (styled(table.cells[column][index]) for column in columns)
        result.add_row(*cells, style="bold" if row is table.marked else "")
    return result


def labelled(part: LabelledLines) -> RichTable:
    grid = RichTable.grid(padding=(0, 2))
    grid.add_column(overflow="fold", max_width=32)
    grid.add_column(overflow="fold")
    for label, text in part.lines:
        grid.add_row(Text(label), Text(text), style=STYLES[part.tone])
    return grid
