"""Reading results/, and writing Markdown tables."""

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


def ms(value: float | None) -> str:
    return "not run" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"
