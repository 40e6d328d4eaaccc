"""Compare predicted times with measured times: `python scripts/predictions.py STEP [SET...]`.

measure   on an H100, time each kernel of scripts/zoo, and check that it is correct
predict   on any machine, add each kernel's predicted time
fit       print the `Costs` that suit the measured times of the set "fitted" best
"""

import gc
import json
import multiprocessing
import sys
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import BlankMaker, Maker
from hw_course.harness.machine import describe_machine
from hw_course.harness.op_workload import CACHE_BYTES, MOST_SETS
from hw_course.harness.timing import RepeatedCalls
from hw_course.profile import Prediction, predict
from hw_course.profile.chips import CHIPS
from hw_course.profile.model import COSTS, Costs, time_us
from hw_course.reports.report import Report
from zoo.job import Job

HERE = Path(__file__).parent
RESULTS = HERE.parent / "results" / "h100"
GPU, CPU, DTYPE = torch.device("cuda"), torch.device("cpu"), torch.bfloat16
TOLERANCE = 0.02


def jobs_of(name: str) -> dict[str, Job]:
    modules = [import_module(f"zoo.{file.stem}") for file in sorted((HERE / "zoo").glob(f"{name}*.py"))]
    return {job.name: job for module in modules for job in module.JOBS}


def arguments_of(job: Job, device: torch.device, seed: int = 0) -> tuple[Any, ...]:
    return job.arguments((BlankMaker if device == CPU else Maker)(seed, DTYPE, device, 1, False))


def works(name: str, job_name: str, kernel: str) -> bool:
    """Run a kernel once, which also compiles it."""
    job = jobs_of(name)[job_name]
    arguments = arguments_of(job, GPU)
    wanted = job.reference(*(x.float() if isinstance(x, Tensor) and x.dtype == DTYPE else x for x in arguments))
    try:
        error = float((job.kernels[kernel](*arguments) - wanted).norm() / wanted.float().norm())
    except Exception as failure:
        print(f"left out {job_name}, {kernel}: {failure!r}"[:300], flush=True)
        return False
    if not error < TOLERANCE:
        print(f"left out {job_name}, {kernel}: its error is {error:.2g}", flush=True)
    return error < TOLERANCE


def measure(name: str) -> None:
    tasks = [(name, job.name, kernel) for job in jobs_of(name).values() for kernel in job.kernels]
    with multiprocessing.get_context("spawn").Pool() as pool:
        correct = {task for task, good in zip(tasks, pool.starmap(works, tasks, 3), strict=True) if good}
    time_kernels(name, correct)


def time_kernels(name: str, correct: set[tuple[str, str, str]]) -> None:
    gc.freeze()  # recording a graph collects garbage first, which is slow among so many objects
    machine, rows = describe_machine(GPU, DTYPE), []
    for job in jobs_of(name).values():
        sets = [arguments_of(job, GPU)]
        nbytes = sum(x.nbytes for x in sets[0] if isinstance(x, Tensor))
        sets += [arguments_of(job, GPU, seed) for seed in range(1, min(CACHE_BYTES // nbytes + 1, MOST_SETS))]
        for kernel, launcher in job.kernels.items():
            if (name, job.name, kernel) in correct:
                rows.append(
                    {
                        "job": job.name,
                        "kernel": kernel,
                        "measured_us": round(RepeatedCalls(launcher, sets).time().us, 2),
                    }
                )
        save(name, Report(machine, rows).as_json())


def predictions(name: str) -> tuple[dict[str, Any], list[Prediction]]:
    result, jobs = json.loads((RESULTS / f"predictions-{name}.json").read_text()), jobs_of(name)
    chosen = [(jobs[row["job"]], row["kernel"]) for row in result["rows"]]
    return result, [predict(job.kernels[kernel], *arguments_of(job, CPU)) for job, kernel in chosen]


def add_predictions(name: str) -> None:
    result, predicted = predictions(name)
    for row, prediction in zip(result["rows"], predicted, strict=True):
        row |= {"predicted_us": round(prediction.time_us, 2), "limit": prediction.limit}
    save(name, result)


def best_costs(measured: list[float], predicted: list[Prediction]) -> Costs:
    """Change one constant at a time, in ever smaller steps, while the error of the logarithms falls."""

    def error(costs: Costs) -> float:
        times = [
            sum(time_us(each.work, CHIPS["h100"], costs) if each.work else each.time_us for each in prediction.launches)
            for prediction in predicted
        ]
        misses = (torch.tensor(times) / torch.tensor(measured)).log()
        return float((misses**2 + 0.01).sqrt().mean())

    best, least = COSTS, error(COSTS)
    for step in [1.5] * 4 + [1.2] * 6 + [1.05] * 6:
        for field in asdict(best):
            for factor in step, 1 / step:
                costs = replace(best, **{field: float(f"{getattr(best, field) * factor:.3g}")})
                if (now := error(costs)) < least - 1e-4:
                    best, least = costs, now
    return best


def fit(name: str) -> None:
    result, predicted = predictions(name)
    print(best_costs([row["measured_us"] for row in result["rows"]], predicted))


def save(name: str, result: dict[str, Any]) -> None:
    (RESULTS / f"predictions-{name}.json").write_text(json.dumps(result, indent=1, ensure_ascii=False) + "\n")


if __name__ == "__main__":
    step, *names = sys.argv[1:]
    for name in names or ["fitted"]:
        {"measure": measure, "predict": add_predictions, "fit": fit}[step](name)
