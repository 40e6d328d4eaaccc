"""The benchmark, sent from a cluster's login node to a GPU node.

GPU nodes are often offline, so the model's files are fetched first. The request is checked first too, because a job
may wait in the queue for an hour before it can report a mistake.
"""

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import torch

from hw_course.bench.ops import OpRow, benchmark_ops, chosen_ops
from hw_course.bench.request import KERNEL_PLANS, Request, models, new_workload
from hw_course.bench.row import Row
from hw_course.bench.run import Job, benchmark, check_plans, plan_jobs
from hw_course.harness.child import ignore
from hw_course.reports.report import Report
from hw_course.slurm import require_slurm, run_on_slurm
from hw_kernels.errors import UnavailableError
from hw_kernels.plan import Plan
from hw_llm_decode.loading import choose_device, choose_dtype, default_plan

R = TypeVar("R")

LOGS = Path("hw_slurm")


def benchmark_on_slurm(request: Request, stage: Callable[[str], None] = ignore) -> Report[Row]:
    require_slurm()
    gpu = needs_gpu(request.device)
    request = replace(request, device=request.device or "cuda")  # by name, so that a CPU build of torch is an error
    jobs = stand_ins(request) if gpu else list(plan_jobs(request))
    with suppress(UnavailableError):  # the GPU node may have what this node lacks
        check_plans(jobs)
    for each in jobs:
        each.workload.prepare()
    for checkpoint in dict.fromkeys(each.workload.weights.checkpoint for each in jobs if each.workload.trained):
        stage(f"Fetching {checkpoint.name}")
        checkpoint.fetch_weights()
    return send(partial(benchmark, request), gpu, stage)


def benchmark_ops_on_slurm(
    plans: Sequence[str] = (),
    names: Sequence[str] = (),
    device: str | None = None,
    dtype: str | None = None,
    stage: Callable[[str], None] = ignore,
    timeout: float | None = None,
) -> Report[OpRow]:
    require_slurm()
    choose_dtype(dtype, torch.device("cpu"))
    with suppress(UnavailableError):
        chosen_ops([Plan(text) for text in plans or [default_plan(torch.device("cuda"))]], names)
    return send(partial(benchmark_ops, plans, names, device, dtype, timeout=timeout), needs_gpu(device), stage)


def needs_gpu(device: str | None) -> bool:
    try:
        return device is None or choose_device(device).type == "cuda"
    except UnavailableError:  # the name of a GPU, and there is none here
        return True


def stand_ins(request: Request) -> list[Job]:
    """The jobs that a GPU would run, made on this CPU. No model is replaced by the interpreter's small model."""
    here, plans = replace(request, device="cpu"), request.plans or KERNEL_PLANS
    return [Job(new_workload(here, task, weights, interpreted=False), plans) for task, weights in models(here)]


def send(work: Callable[[], R], gpu: bool, stage: Callable[[str], None]) -> R:
    stage(f"Waiting for Slurm, with logs in {LOGS}")
    return run_on_slurm(offline, [work], LOGS, name="hw-bench", gpu=gpu, minutes=60, memory_gb=16)[0]


def offline(work: Callable[[], R]) -> R:
    os.environ["HF_HUB_OFFLINE"] = "1"  # read when the hub's library is imported, which is yet to come
    try:
        return work()
    except torch.OutOfMemoryError as error:
        raise UnavailableError("the node's GPU is out of memory: try a smaller --batch or a smaller model") from error
