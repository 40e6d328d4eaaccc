"""Load a model by name onto a device. If the model cannot work there, report the error early."""

from collections.abc import Callable, Sequence
from typing import Self, TypeVar

import psutil
import torch

from hw_kernels.edition import EDITION
from hw_kernels.errors import UnavailableError, UsageError, UserError, suggest
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.checkpoint import Checkpoint, RandomCheckpoint
from hw_llm_decode.weights import Format, Weights

DTYPES = {
    **dict.fromkeys(("fp32", "float32"), torch.float32),
    **dict.fromkeys(("bf16", "bfloat16"), torch.bfloat16),
    **dict.fromkeys(("fp16", "float16"), torch.float16),
}


class Model:
    """Weights, and a plan bound to each of their scopes."""

    scopes: Sequence[Ops]

    def __init__(self, weights: Weights, plan: Plan) -> None:
        self.weights, self.plan = weights, plan

    @property
    def tables(self) -> Sequence[Ops]:
        """Every table that a plan can change for this model."""
        return self.scopes

    def with_plan(self, plan: Plan | str) -> Self:
        """The same weights under another plan. The new model has its own caches and CUDA graphs."""
        model = self.rebuilt(Plan(plan) if isinstance(plan, str) else plan)
        model.plan.check(model.tables)
        return model

    def rebuilt(self, plan: Plan) -> Self:
        return type(self)(self.weights, plan)

    @property
    def eager_because(self) -> str | None:
        """Why this model cannot replay CUDA graphs, if it cannot."""
        if self.weights.device.type != "cuda":
            return "no GPU"
        if not self.plan.graphs:
            return "graphs are switched off"
        if waiting := sorted({op for scope in self.scopes for op in scope.waiting_ops}):
            return f"torch's {' and '.join(waiting)} waits for the GPU"
        return None


M = TypeVar("M", bound=Model)


def load(build: Callable[[Weights, Plan], M], weights: Weights, kernels: str | None) -> M:
    plan = Plan(kernels if kernels is not None else default_plan(weights.device))
    plan.check(sketch(build, weights, plan).tables)
    return build(weights, plan)


def default_plan(device: torch.device) -> str:
    """A CPU can only interpret Triton. In a handout, the student's kernels are the only kernels."""
    return EDITION.gpu_plan if device.type == "cuda" else EDITION.cpu_plan


def sketch(build: Callable[[Weights, Plan], M], weights: Weights, plan: Plan) -> M:
    """Build the model without reading its weights, and check that the weights will fit in memory."""
    name = weights.checkpoint.name
    try:
        model = build(weights.sketch(), plan)
    except KeyError as missing:
        raise UserError(f"{name}: config.json has no value for {missing}") from missing
    needed, free = model.weights.nbytes - weights.nbytes, free_memory(weights.device)
    if needed > free:
        form = dtype_name(weights.dtype) if weights.format is Format.FULL else weights.format
        raise UnavailableError(
            f"{name} needs {needed / 1e9:.1f} GB of memory in {form}, "
            f"and the {'GPU' if weights.device.type == 'cuda' else 'machine'} has {free / 1e9:.1f} GB free"
        )
    return model


def open_weights(
    name: str, device: str | None = None, dtype: str | None = None, random: bool = False, form: str | None = None
) -> Weights:
    """`form` is "fp8", "int4" or "full"; by default, the weights are kept as they are stored."""
    if form not in (None, *Format):
        raise UsageError(f"there is no weight format '{form}'; choose from fp8, int4, full")
    where = choose_device(device)
    kind = choose_dtype(dtype, where)
    checkpoint = RandomCheckpoint(name) if random else Checkpoint(name)
    fp8 = (checkpoint.is_fp8 and form != "full") or form == "fp8"
    has_fp8 = where.type != "cuda" or torch.cuda.get_device_capability(where) >= (8, 9)
    if form == "int4":
        return Weights(checkpoint, where, kind, fp8=has_fp8, int4=True)
    if fp8 and not has_fp8:
        raise UnavailableError(
            f"the {torch.cuda.get_device_name(where)} has no fp8, which needs sm_89 (the RTX 4090) or later; "
            "use --weights full, or --device cpu"
        )
    return Weights(checkpoint, where, kind, fp8)


def choose_dtype(name: str | None, device: torch.device) -> torch.dtype:
    """The default is fp32 on a CPU, bf16 on a GPU that supports bf16, and fp16 on an older GPU."""
    if name is None:
        name = (
            "fp32" if device.type == "cpu" else "bf16" if torch.cuda.get_device_capability(device) >= (8,) else "fp16"
        )
    if name not in DTYPES:
        raise UsageError(f"there is no dtype '{name}'; {suggest(name, DTYPES)}")
    return DTYPES[name]


def choose_device(name: str | None) -> torch.device:
    """By default: the GPU, if there is one."""
    kind, _, number = (name or ("cuda" if torch.cuda.is_available() else "cpu")).partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or not (number or "0").isdigit():
        raise UsageError(f"there is no device '{name}'; choose from cpu, cuda, cuda:N")
    if int(number or 0) >= torch.cuda.device_count():
        raise UnavailableError(f"PyTorch sees no GPU '{name}' here; `hw doctor` says why")
    if number:
        torch.cuda.set_device(int(number))  # Triton launches on the current device
    return torch.device("cuda", torch.cuda.current_device())


def free_memory(device: torch.device) -> int:
    if device.type == "cpu":
        return int(psutil.virtual_memory().available)
    cached = torch.cuda.memory_reserved(device) - torch.cuda.memory_allocated(device)
    return torch.cuda.mem_get_info(device)[0] + cached


def dtype_name(dtype: torch.dtype) -> str:
    return next(name for name, each in DTYPES.items() if each == dtype)
