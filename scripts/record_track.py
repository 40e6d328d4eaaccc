"""Measure the speed track on a GPU: `python scripts/record_track.py results/h100 [models] [targets] [nsight]`."""

import gc
import json
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from hw_course.bench.measure import Method, measure, time_plan
from hw_course.bench.request import Request, new_workload, task_of
from hw_course.bench.row import Row
from hw_course.cases.judge import bound
from hw_course.harness.machine import describe_machine
from hw_course.harness.op_workload import OpWorkload, choose_case
from hw_course.reports.report import Report
from hw_kernels.plan import Plan
from lessons import LESSONS, SAMPLE
from rungs import MODELS, TRACK, before_and_after, write_rungs

REPEATS = 3


def save(file: Path, document: dict[str, Any]) -> None:
    file.write_text(json.dumps(document, indent=2) + "\n")


def time_rungs(model: str, plans: dict[str, str]) -> Report[Row]:
    """The weights are loaded once for all the plans. The last rung's logits are also compared with torch's logits."""
    request = Request(random_weights=True, device="cuda")
    weights = request.open(model)
    workload = new_workload(request, task_of(weights), weights, interpreted=False)
    workload.prepare()
    report = Report[Row](describe_machine(weights.device, weights.dtype), [])
    for name, plan in plans.items():
        if name == TRACK[-1].name:
            row = measure(workload, plan, Method(REPEATS, graphs=True, portable=False, ceilings=None))
        else:
            time_plan(workload, Plan(plan), REPEATS, row := Row.empty(workload, plan))
        row.kernels, row.calls, row.never_called = name, {}, []  # the calls would name a temporary folder
        report.rows.append(row)
        print(f"{model}, {name}: {row.status}, step {row.step_ms:.3f} ms, {row.total_ms:.1f} ms in all", flush=True)
    return report


def models(results: Path, scratch: Path) -> None:
    plans = write_rungs(scratch) | {"tuned": "tuned"}
    for model in MODELS:
        save(results / f"track-{model}.json", time_rungs(model, plans).as_json())
        gc.collect()
        torch.cuda.empty_cache()


def targets(results: Path, scratch: Path) -> None:
    """Time each target's starting kernel and its worked answer, and check the results of the timed calls."""
    rows = []
    for exercise, target, plans in before_and_after(scratch):
        workload = OpWorkload(target.op, choose_case(target.op, target.case), torch.bfloat16, device="cuda")
        row: dict[str, Any] = {"exercise": exercise.name, "op": target.op}
        for when, plan in plans.items():
            timing, right = workload.time(bound(target.op, plan))
            row[f"{when}_us"] = round(timing.us, 2) if right else None
        rows.append(row)
        print(row, flush=True)
    save(
        results / "track-targets.json",
        {"machine": describe_machine(torch.device("cuda"), torch.bfloat16), "rows": rows},
    )


def nsight(results: Path, scratch: Path) -> None:
    """Run the lab's own two samples. The output is kept beside the lab, so that a handout has it too."""
    lab = (LESSONS / "speed/lab-nsight.md").read_text(encoding="utf-8")
    program, commands = (sample["body"] for sample in SAMPLE.finditer(lab))
    (scratch / "once.py").write_text(program)
    (LESSONS / "speed/nsight.txt").write_bytes(subprocess.check_output(["bash", "-c", commands], cwd=scratch))


if __name__ == "__main__":
    folder, *names = sys.argv[1:]
    for part in (part for part in (models, targets, nsight) if part.__name__ in names or not names):
        with TemporaryDirectory() as scratch:
            part(Path(folder), Path(scratch))
