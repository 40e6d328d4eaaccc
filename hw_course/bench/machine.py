"""The machine that a result came from, and the two ceilings that floors are counted against."""

import platform
from dataclasses import asdict, dataclass
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from typing import Any

import torch


@dataclass(frozen=True)
class Ceilings:
    bytes_per_s: float  # read plus written, in a large copy
    flops_per_s: float  # in a large matmul

    def floor_ms(self, nbytes: float, flops: float, operand: Any = None) -> float:
        """`operand` is a product's first. Tensor cores are built to multiply fp8 at twice the rate of 16 bits."""
        in_fp8 = getattr(operand, "dtype", None) == torch.float8_e4m3fn
        return 1e3 * max(nbytes / self.bytes_per_s, flops / self.flops_per_s / (2 if in_fp8 else 1))


@cache
def ceilings(device: torch.device, dtype: torch.dtype) -> Ceilings:
    """Measured here and now, on random values: zeros draw less power, and so run faster."""
    from triton.testing import do_bench

    a, b = (torch.randn(8192, 8192, device=device, dtype=dtype) for _ in range(2))
    matmul_ms = do_bench(lambda: a @ b.T, return_mode="median")
    source = a.repeat(4, 1)
    target = torch.empty_like(source)
    copy_ms = do_bench(lambda: target.copy_(source), return_mode="median")
    return Ceilings(2e3 * source.nbytes / copy_ms, 2e3 * 8192**3 / matmul_ms)


def installed(package: str) -> str | None:
    try:
        return version(package)
    except PackageNotFoundError:
        return None


def describe_machine(device: torch.device, dtype: torch.dtype) -> dict[str, Any]:
    on_gpu = device.type == "cuda"
    return {
        "device": torch.cuda.get_device_name(device) if on_gpu else "cpu",
        "system": f"{platform.system()} {platform.machine()}",
        "python": platform.python_version(),
        **{package: installed(package) for package in ("kernel-homework", "torch", "triton", "transformers")},
        **(asdict(ceilings(device, dtype)) if on_gpu else {}),
    }
