"""Mark the tests' class of 30, and then ten copies of it: `python scripts/record_class.py results/cpu/class.json`."""

import json
import os
import subprocess
import sys
import time
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import psutil

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from students import CLASS, write_class


def measure(copies: int) -> dict[str, float]:
    students = [replace(each, entry=f"{copy} {each.entry}") for copy in range(copies) for each in CLASS]
    with TemporaryDirectory() as scratch, Path(scratch, "result.json").open("w+") as result:
        command = [
            sys.executable,
            "-m",
            "hw_course",
            *write_class(Path(scratch), students),
            "--device",
            "cpu",
            "--json",
        ]
        start, peak = time.monotonic(), 0
        grader = psutil.Popen(command, stdout=result, stderr=subprocess.DEVNULL)
        while grader.poll() is None:
            peak = max(peak, grader.memory_info().rss)
            time.sleep(0.1)
        seconds = time.monotonic() - start
        result.seek(0)
        rows = json.load(result)["rows"]
    assert {row["name"]: row["correctness"] for row in rows} == {each.name: each.correctness for each in students}
    all_right = round(median(row["seconds"] for row in rows if row["correctness"] == 60), 2)
    return {"students": len(rows), "seconds": round(seconds, 1), "all_right_seconds": all_right, "peak_bytes": peak}


if __name__ == "__main__":
    measure(1)  # fills Triton's cache, so that both sizes find it alike
    figures = {"cores": os.cpu_count(), "rows": [measure(1), measure(10)]}
    Path(sys.argv[1]).write_text(json.dumps(figures, indent=2) + "\n")
