"""Just enough SVG for a lecture's blackboard. A picture brings its own paper, so it reads the same on a dark page."""

import math
from collections.abc import Callable, Sequence
from html import escape
from typing import NamedTuple

from torch import Tensor

Point = tuple[float, float]


class Colour(NamedTuple):
    ink: str
    wash: str


BLACK = Colour("#1f2933", "#ffffff")
GREY = Colour("#66727f", "#eef1f4")
BLUE = Colour("#1f66b3", "#d9eafb")
ORANGE = Colour("#b3560b", "#fde5cc")
GREEN = Colour("#1d7a4a", "#d8f1e1")
PURPLE = Colour("#7447b3", "#eadffa")
WIDTH = 760


def label(value: float | str) -> str:
    return value if isinstance(value, str) else f"{round(value, 4):g}".replace("-", "−").replace("inf", "∞")


class Canvas:
    """x runs right and y down, in pixels."""

    def __init__(self, height: int) -> None:
        self.height = height
        self.shapes: list[str] = []
        self.add("rect", x=0.5, y=0.5, width=WIDTH - 1, height=height - 1, rx=10, fill=BLACK.wash, stroke="#d5dae0")

    def __str__(self) -> str:
        size = f'width="{WIDTH}" height="{self.height}" viewBox="0 0 {WIDTH} {self.height}"'
        font = 'font-family="Helvetica, Arial, Liberation Sans, sans-serif"'
        return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {size} {font}>', *self.shapes, "</svg>\n"])

    def add(self, tag: str, words: str = "", **attributes: float | str) -> None:
        shown = (
            f'{name.replace("_", "-")}="{value if isinstance(value, str) else round(value, 1)}"'
            for name, value in attributes.items()
        )
        self.shapes.append(f"<{tag} {' '.join(shown)}>{escape(words)}</{tag}>")

    def text(self, x: float, y: float, words: str, colour: Colour = BLACK, anchor: str = "middle") -> None:
        """The first line is centred on y, and any others hang below it."""
        for n, line in enumerate(words.splitlines()):
            self.add("text", line, x=x, y=y + 5 + 18 * n, font_size=14, fill=colour.ink, text_anchor=anchor)

    def title(self, x: float, y: float, words: str) -> None:
        self.add("text", words, x=x, y=y + 5, font_size=15, font_weight="bold", fill=BLACK.ink)

    def box(self, x: float, y: float, width: float, height: float, colour: Colour, words: str = "") -> None:
        self.add("rect", x=x, y=y, width=width, height=height, rx=3, fill=colour.wash, stroke=colour.ink)
        self.text(x + width / 2, y + height / 2 - 9 * words.count("\n"), words)

    def grid(
        self,
        x: float,
        y: float,
        rows: Tensor | Sequence[Sequence[float | str]],
        colour: Colour | Callable[[int, int], Colour],
        name: str = "",
        cell: Point = (40, 30),
    ) -> None:
        """Cells with the name above them. The colour may depend on the row and the column."""
        values, (width, height) = rows.tolist() if isinstance(rows, Tensor) else rows, cell
        self.text(x + width * len(values[0]) / 2, y - 15, name, GREY)
        for i, row in enumerate(values):
            for j, value in enumerate(row):
                own = colour if isinstance(colour, Colour) else colour(i, j)
                self.box(x + j * width + 1, y + i * height + 1, width - 2, height - 2, own, label(value))

    def line(self, *points: Point, colour: Colour = GREY, width: float = 1.5) -> None:
        self.add("polyline", points=_path(points), fill="none", stroke=colour.ink, stroke_width=width)

    def arrow(self, *points: Point, colour: Colour = GREY, width: float = 1.5) -> None:
        (from_x, from_y), (x, y) = points[-2:]
        heading = math.atan2(y - from_y, x - from_x)

        def behind(distance: float, turn: float) -> Point:
            return x - distance * math.cos(heading + turn), y - distance * math.sin(heading + turn)

        self.line(*points[:-1], behind(6, 0), colour=colour, width=width)
        self.add("polygon", points=_path([(x, y), behind(7 + width, 0.45), behind(7 + width, -0.45)]), fill=colour.ink)

    def circle(self, x: float, y: float, radius: float, colour: Colour, words: str = "") -> None:
        self.add("circle", cx=x, cy=y, r=radius, fill=colour.wash, stroke=colour.ink)
        self.text(x, y, words)


def _path(points: Sequence[Point]) -> str:
    return " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
