"""Fill the tables of the README and the docs from results/."""

import json
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]
PAGES = (ROOT / "README.md", ROOT / "docs/performance.md")

WORKLOADS = (
    ("DeepSeek-V2-Lite, decode step", "deepseek-v2-lite", "step_ms", "floor_ms"),
    ("DeepSeek-V2-Lite, first token", "deepseek-v2-lite", "first_token_ms", "first_token_floor_ms"),
    ("GLM-ASR-Nano, a 30 s clip", "glm-asr-nano", "total_ms", "floor_ms"),
    ("whisper-tiny, 38 real clips", "whisper-tiny", "total_ms", "floor_ms"),
)


def result(name: str) -> Any:
    return json.loads((ROOT / f"results/h100/{name}.json").read_text())


def rows(name: str) -> dict[str, Any]:
    return {row["kernels"]: row for row in result(name)["rows"]}


def table(heading: Sequence[str], lines: Iterable[Sequence[str]]) -> str:
    rule = ["---", *["---:"] * (len(heading) - 1)]
    return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *lines))


def ms(value: float | None) -> str:
    return "not run" if value is None else f"{value:,.0f}" if value >= 100 else f"{value:#.3g}"


def machine() -> str:
    m = result("deepseek-v2-lite")["machine"]
    return (
        f"The card is an {m['device']}, with torch {m['torch']}, Triton {m['triton']} and transformers "
        f"{m['transformers']}.\nIt copies {m['bytes_per_s'] / 1e12:.2f} TB/s, and multiplies "
        f"{m['flops_per_s'] / 1e12:.0f} TFLOP/s in bf16."
    )


def headline() -> str:
    lines = []
    for title, name, key, floor in WORKLOADS:
        found = rows(name)
        peers = (found.get(f"transformers {mode}", {}).get(key) for mode in ("eager", "compiled"))
        lines.append((title, f"**{ms(found['tuned'][key])}**", ms(found["tuned"][floor]), *map(ms, peers)))
    return table(("ms", "tuned", "floor", "transformers", "compiled"), lines)


def wer() -> str:
    return table(
        ("kernels", "word error rate"), ((name, f"{row['wer']:.2%}") for name, row in rows("whisper-tiny").items())
    )


def fidelity() -> str:
    columns = ("transformers", "tuned, batch 1", "tuned, batch 3")
    lines = ((name, *(f"{errors[column]:.4f}" for column in columns)) for name, errors in result("fidelity").items())
    return table(("model", *columns), lines)


FIGURES = {figure.__name__: figure for figure in (machine, headline, wer, fidelity)}


def filled(page: str) -> str:
    def block(found: re.Match[str]) -> str:
        return f"<!-- figures: {found[1]} -->\n{FIGURES[found[1]]()}\n<!-- end -->"

    return re.sub(r"<!-- figures: (\w+) -->.*?<!-- end -->", block, page, flags=re.DOTALL)


if __name__ == "__main__":
    for path in PAGES:
        path.write_text(filled(path.read_text(encoding="utf-8")), encoding="utf-8")
