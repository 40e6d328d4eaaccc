"""The machine that a result came from, and its two ceilings: memory bandwidth and matmul rate.

The floor of a piece of work is the least time that these ceilings allow.
"""

import platform
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch

from hw_course.harness.timing import RepeatedCalls

SIDE = 8192  # of the matrices that the ceilings are measured on


@dataclass(frozen=True)
class Ceilings:
    bytes_per_s: float  # read plus written, in a large copy
    flops_per_s: float  # in a large matmul

    def floor_ms(self, nbytes: float, flops: float, operand: Any = None) -> float:
        """`operand` is the first matrix of a product. Tensor cores multiply fp8 at twice the rate of 16 bits."""
        in_fp8 = getattr(operand, "dtype", None) == torch.float8_e4m3fn
        return 1e3 * max(nbytes / self.bytes_per_s, flops / self.flops_per_s / (2 if in_fp8 else 1))


@cache
def ceilings(device: torch.device, dtype: torch.dtype) -> Ceilings | None:
    """Measured once in each process. A CPU has no ceilings."""
    if device.type != "cuda":
        return None
    measured = measure_ceilings(device, dtype)
    torch.cuda.empty_cache()  # a child needs the memory
    return measured


def measure_ceilings(device: torch.device, dtype: torch.dtype) -> Ceilings:
    """The values are random, because zeros draw less power and so run faster."""
    a, b = (torch.randn(SIDE, SIDE, device=device, dtype=dtype) for _ in range(2))
    matmul = RepeatedCalls(torch.matmul, [(a, b.T)], graphed=False).time()
    source = a.repeat(4, 1)
    copy = RepeatedCalls(torch.Tensor.copy_, [(torch.empty_like(source), source)], graphed=False).time()
    return Ceilings(2e3 * source.nbytes / copy.ms, 2e3 * SIDE**3 / matmul.ms)


def installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def describe_machine(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    limits = ceilings(device, dtype)
    return {
        "device": torch.cuda.get_device_name(device) if limits else "cpu",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: installed(package) for package in ("kernel-homework", "torch", "triton", "transformers")},
        **(asdict(limits) if limits else {}),
    }
