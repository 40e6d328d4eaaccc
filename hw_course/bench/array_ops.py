"""Time the ops of Pallas and MLX, which run on the CPU. Their exchange of arrays with torch is part of the time."""

import statistics
from functools import partial

import torch

from hw_course.bench.timing import wall_ms
from hw_course.cases import TABLE
from hw_course.cases.judge import is_right, outputs_of
from hw_kernels.languages import language_of
from hw_kernels.plan import Plan
from scratch_reference import Op

CPU = torch.device("cpu")


def has_only_array_ops(plan: Plan) -> bool:
    languages = [language_of(file) for rule in plan.rules for op, file in rule.backend.files.items() if op in rule.ops]
    return bool(languages) and all(language and not language.on_gpu for language in languages)


def time_on_the_cpu(op: str, function: Op, dtype: torch.dtype, repeats: int = 7) -> tuple[float, float, bool]:
    """The median microseconds for a call, their spread as a share of that, and whether the last result was right."""
    entry, case = TABLE[op], TABLE[op].traffic_case
    arguments = entry.arguments(case, dtype, CPU)
    _compiling, *runs = (wall_ms(partial(function, *arguments), CPU) for _ in range(1 + repeats))
    times, outputs = [1e3 * ms for ms, _ in runs], outputs_of(entry, runs[-1][1], arguments)
    us = statistics.median(times)
    return us, (max(times) - min(times)) / us, is_right(entry, outputs, arguments, entry.tolerance(case, dtype))
