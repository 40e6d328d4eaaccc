"""The benchmark, sent from a cluster's login node to a GPU node.

GPU nodes are often offline, so the model's files are fetched first. Mistakes are looked for first too, since a job
may queue for an hour before it can report one.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from hw_course.bench.ops import SCOPE, OpsReport, benchmark_ops
from hw_course.bench.report import Report
from hw_course.bench.run import KERNEL_PLANS, Job, Request, benchmark, check_plans, job, models, new_task, plan_jobs
from hw_course.check.course import resolve
from hw_course.slurm import require_slurm, run_on_slurm
from hw_kernels.errors import UnavailableError
from hw_kernels.plan import Plan
from hw_llm_decode.loading import choose_device, choose_dtype
from scratch_reference import OPS

R = TypeVar("R")

LOGS = Path("hw_slurm")


def benchmark_on_slurm(request: Request, stage: Callable[[str], None] = lambda name: None) -> Report:
    require_slurm()
    gpu = needs_gpu(request.device)
    request = replace(request, device=request.device or "cuda")  # by name, so that a CPU build of torch is an error
    jobs = stand_ins(request) if gpu else list(plan_jobs(request))
    with suppress(UnavailableError):  # what this node lacks, the other may have
        check_plans(jobs)
    for each in jobs:
        each.task.prepare()
    for checkpoint in dict.fromkeys(each.task.weights.checkpoint for each in jobs if each.task.trained):
        stage(f"Fetching {checkpoint.name}")
        checkpoint.fetch_weights()
    return send(partial(benchmark, request), gpu, stage)


def benchmark_ops_on_slurm(
    plans: Sequence[str] = (),
    names: Sequence[str] = (),
    device: str | None = None,
    dtype: str | None = None,
    stage: Callable[[str], None] = lambda name: None,
) -> OpsReport:
    require_slurm()
    choose_dtype(dtype, torch.device("cpu"))
    resolve(list(names), list(OPS))
    with suppress(UnavailableError):
        for plan in map(Plan, plans):
            plan.check([plan.bind(SCOPE, OPS)])
    return send(partial(benchmark_ops, plans, names, device, dtype), needs_gpu(device), stage)


def needs_gpu(device: str | None) -> bool:
    try:
        return device is None or choose_device(device).type == "cuda"
    except UnavailableError:  # the name of a GPU, and there is none here
        return True


def stand_ins(request: Request) -> list[Job]:
    """A GPU's jobs, on this CPU: no model is swapped for the interpreter's small one."""
    here, plans = replace(request, device="cpu"), request.plans or KERNEL_PLANS
    return [job(new_task(here, name, weights, interpreted=False), plans) for name, weights in models(here)]


def send(work: Callable[[], R], gpu: bool, stage: Callable[[str], None]) -> R:
    stage(f"Waiting for Slurm, with logs in {LOGS}")
    return run_on_slurm(offline, [work], LOGS, name="hw-bench", gpu=gpu, minutes=60, memory_gb=16)[0]


def offline(work: Callable[[], R]) -> R:
    os.environ["HF_HUB_OFFLINE"] = "1"  # read when the hub's library is imported, which is yet to come
    try:
        return work()
    except torch.OutOfMemoryError as error:
        raise UnavailableError("the node's GPU is out of memory: try a smaller --batch or a smaller model") from error
