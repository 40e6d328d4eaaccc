"""Predict the speed track's targets and rungs: `python scripts/predict_track.py results/h100 [targets] [rungs]`.

This needs no GPU. Run it again when the predictor or a worked answer changes, and then run figures.py.
"""

import json
import sys
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from hw_course.bench.request import Request
from hw_course.harness.op_workload import OpWorkload, choose_case
from hw_course.profile.chips import chip_named
from hw_course.profile.run import predict_op
from hw_course.profile.whole_model import Forecaster
from hw_kernels.backends import op_files
from rungs import MODELS, before_and_after, write_rungs
from scratch_reference import OPS


def targets(folder: Path) -> Iterator[dict[str, Any]]:
    for exercise, target, plans in before_and_after(folder):
        workload = OpWorkload(target.op, choose_case(target.op, target.case), torch.bfloat16)
        row: dict[str, Any] = {"exercise": exercise.name, "op": target.op}
        for when, plan in plans.items():
            prediction, _ = predict_op(workload, plan, chip_named("h100"))
            row |= {f"{when}_us": round(prediction.time_us, 2), f"{when}_launches": len(prediction.launches)}
        yield row


def rungs(folder: Path) -> Iterator[dict[str, Any]]:
    plans = with_shared_files(write_rungs(folder)) | {"tuned": "tuned"}
    for model in MODELS:
        forecaster = Forecaster(Request(model=model))
        for name, plan in plans.items():
            forecast = forecaster.forecast(plan)
            times = {"step_ms": round(forecast.step_ms, 3), "total_ms": round(forecast.total_ms, 1)}
            yield {"model": model, "kernels": name, **times}


def with_shared_files(folders: dict[str, str]) -> dict[str, str]:
    """Take each file from the first rung that has it unchanged, so that the forecaster predicts its calls only once."""
    first_with: dict[bytes, str] = {}

    def rules(folder: str) -> Iterator[str]:
        files = op_files(Path(folder))
        return (f"{op}={first_with.setdefault(files[op].read_bytes(), folder)}" for op in OPS if op in files)

    return {name: ",".join(rules(folder)) for name, folder in folders.items()}


if __name__ == "__main__":
    results, *names = sys.argv[1:]
    for part in (part for part in (targets, rungs) if part.__name__ in names or not names):
        with TemporaryDirectory() as scratch:
            document = {"predicted": True, "rows": list(part(Path(scratch)))}
        Path(results, f"track-predicted-{part.__name__}.json").write_text(json.dumps(document, indent=2) + "\n")
