"""A handout has the same code as a clone, without the worked answers. Only this file checks which one is running."""

from dataclasses import dataclass
from pathlib import Path

from hw_kernels.errors import UnavailableError
from hw_kernels.files import DEFAULT_FOLDER

HAS_ANSWERS = Path(__file__).with_name("example").is_dir()


@dataclass(frozen=True)
class Edition:
    answers: tuple[str, ...]  # the Triton backends that this edition includes
    folders: tuple[str, ...]  # the student's folders that a command uses by default
    cpu_plan: str  # the default plans
    gpu_plan: str
    gpu_baseline: str  # on a CPU, the baseline is always torch


CLONE = Edition(answers=("example", "tuned"), folders=(), cpu_plan="torch", gpu_plan="tuned", gpu_baseline="tuned")
HANDOUT = Edition(
    answers=(), folders=(DEFAULT_FOLDER,), cpu_plan=DEFAULT_FOLDER, gpu_plan=DEFAULT_FOLDER, gpu_baseline="library"
)
EDITION = CLONE if HAS_ANSWERS else HANDOUT


def require_answers(what: str) -> None:
    if not HAS_ANSWERS:
        raise UnavailableError(f"{what} is unavailable in a handout, which has no worked answers or tuned kernels")
