"""Reading results/, and writing Markdown tables and SVG drawings."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def result(name: str, machine: str = "h100") -> Any:
    return json.loads((ROOT / f"results/{machine}/{name}.json").read_text())


def table(heading: Sequence[str], lines: Iterable[Sequence[str]], align: str = "---:") -> str:
    rule = ["---", *[align] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *lines))


def svg(shapes: Iterable[str], width: int, height: int, font_size: int = 12) -> str:
    frame = f'viewBox="0 0 {width} {height}" font-family="sans-serif" font-size="{font_size}"'
    background = '<rect width="100%" height="100%" rx="6" fill="white"/>'
    return "\n".join([f'<svg xmlns="http://www.w3.org/2000/svg" {frame}>', background, *shapes, "</svg>", ""])


def ms(value: float | None) -> str:
    return "not run" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
