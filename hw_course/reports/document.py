"""What a person reads of a report. It is worded once, and then drawn in the terminal, on a page or in the demo."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

from hw_course.reports.report import FAIL, NOT_RUN, PASS, TODO

Tone = Literal["plain", "strong", "quiet", "good", "warning", "bad"]
STATUS_TONES: dict[str, Tone] = {PASS: "good", FAIL: "bad", TODO: "warning", NOT_RUN: "warning"}


class Span(NamedTuple):
    """A piece of text with one tone: a cell of a table, or a line of its own."""

    text: str = ""
    tone: Tone = "plain"


def status(text: str) -> Span:
    return Span(text, STATUS_TONES.get(text, "quiet"))


@dataclass(frozen=True)
class Column:
    heading: str
    value: str | Callable[[Any], Any]  # the name of a row's field, or a function of the row
    form: Callable[[Any], str | Span] = str  # it is never given None, since None is an empty cell
    meaning: str = ""
    is_label: bool = False  # a label is aligned left and may be wrapped; a number is aligned right

    def cell(self, row: Any) -> Span:
        value = getattr(row, self.value) if isinstance(self.value, str) else self.value(row)
        if value is None:
            return Span()
        shown = value if isinstance(value, Span) else self.form(value)
        return shown if isinstance(shown, Span) else Span(shown)


@dataclass(frozen=True)
class Table:
    rows: Sequence[Any]
    columns: Sequence[Column]
    title: str = ""  # only a page shows it
    marked: Any = None  # a row to highlight

    @cached_property
    def cells(self) -> dict[Column, list[Span]]:
        """By column. A column whose cells are all empty is left out."""
        cells = {column: [column.cell(row) for row in self.rows] for column in self.columns}
        return {column: spans for column, spans in cells.items() if any(span.text for span in spans)}


@dataclass(frozen=True)
class LabelledLines:
    """A list in which each line has a label. If the list is empty, its heading is not shown either."""

    heading: str
    lines: Sequence[tuple[str, str]]
    tone: Tone = "plain"


Part = Span | Table | LabelledLines


@dataclass(frozen=True)
class Document:
    title: str = ""
    notes: Sequence[str] = ()  # under the title: what was run, and where
    parts: Sequence[Part] = ()
    conclusion_heading: str = ""
    conclusions: Sequence[str] = ()  # last in the terminal and first on a page, where they will be seen
