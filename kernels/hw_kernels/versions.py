"""The releases of Triton that we have tried. `hw_kernels.cpu` uses private names, which any release may change."""

from functools import cache
from importlib import import_module

from hw_kernels.errors import warn

TRIED = ("3.6", "3.7", "3.8", "3.9")  # scripts/tritons.sh tests each of them; pyproject.toml has the same range
REQUIREMENT = "triton>=3.6,<3.10"


def untried_triton() -> str | None:
    """A one-line warning about the installed Triton, or None if we have tested that version."""
    version = import_module("triton").__version__
    if ".".join(version.split(".")[:2]) in TRIED:
        return None
    return f"Triton {version} is outside the tested range, {TRIED[0]} to {TRIED[-1]}; pip install '{REQUIREMENT}'"


@cache
def warn_of_untried_triton() -> None:
    """Print the warning at most once per process."""
    if line := untried_triton():
        warn(line)
