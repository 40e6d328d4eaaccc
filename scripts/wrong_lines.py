"""Give the checker a reader's bugs, and record the line and the name that it finds for each. This takes five minutes.

wrong_lines.json has the reader's right kernels, and each bug as a few replacements in one of them. A bug also has the
`lines` and the `names` that count as right. Do not tune the search on these bugs, or the figure means nothing.
"""

import json
import time
from collections import Counter
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

from hw_course.check.run import check, with_line
from hw_course.check.settings import Settings
from tables import ROOT, result, table

READER = json.loads(Path(__file__).with_suffix(".json").read_text(encoding="utf-8"))
OUTCOMES = (
    *("the right line", "only the right name", "no line and no name"),
    *("the right line, but a wrong name", "a wrong line", "a wrong name", "not caught"),
)


def finding_for(bug: dict[str, Any]) -> dict[str, Any]:
    source = READER["right"][bug["op"]]
    for old, new in bug["edits"]:
        source = source.replace(old, new)
    with TemporaryDirectory() as folder:
        Path(folder, f"{bug['op']}.py").write_text(source, encoding="utf-8")
        (verdict,) = check([bug["op"]], folder, Settings("cpu", seed=1), search=False)
        start = time.monotonic()
        verdict = with_line(verdict)
    seconds = round(time.monotonic() - start, 1)
    return {"id": bug["id"], "status": verdict.status, "line": verdict.line, "mistake": verdict.mistake, "s": seconds}


def outcome(bug: dict[str, Any], found: dict[str, Any]) -> str:
    if found["status"] != "FAIL":
        return "not caught"
    if found["line"] not in (None, *bug["lines"]):
        return "a wrong line"
    if found["mistake"] not in (None, *bug["names"]):
        return "the right line, but a wrong name" if found["line"] else "a wrong name"
    return "the right line" if found["line"] else "only the right name" if found["mistake"] else "no line and no name"


def wrong_lines() -> str:
    findings = result("wrong-lines", "cpu")
    counts = Counter(outcome(*pair) for pair in zip(READER["bugs"], findings, strict=True))
    seconds = [each["s"] for each in findings]
    rows = ((each, str(counts[each]), f"{counts[each] / len(findings):.0%}") for each in OUTCOMES)
    times = f"On two cores, the median search took {median(seconds):.1f} s, and the longest took {max(seconds)} s."
    return f"{table(('the checker gave', 'bugs', 'share'), rows)}\n\n{times}"


if __name__ == "__main__":
    lines = ",\n".join(json.dumps(finding_for(bug)) for bug in READER["bugs"])
    (ROOT / "results/cpu/wrong-lines.json").write_text(f"[\n{lines}\n]\n")
