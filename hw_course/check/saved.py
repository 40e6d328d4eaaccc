"""One call's arguments in a file, so that a failure inside a model can be replayed without the model."""

from pathlib import Path

import torch

from hw_course.cases.table import Arguments
from hw_kernels.errors import UserError
from scratch_reference.moe import Routing

FORMAT = 1


def save_call(file: Path, op: str, arguments: Arguments) -> None:
    """Tensors keep their strides, because the strides may be the cause of the failure."""
    plain = [each._asdict() if isinstance(each, Routing) else each for each in arguments]
    file.parent.mkdir(parents=True, exist_ok=True)
    torch.save({"format": FORMAT, "op": op, "arguments": plain}, file)


def load_call(file: Path, device: torch.device) -> tuple[str, Arguments]:
    try:
        saved = torch.load(file, device, weights_only=True)
        return saved["op"], tuple(Routing(**each) if isinstance(each, dict) else each for each in saved["arguments"])
    except OSError as error:
        raise UserError(f"{file}: {error.strerror}") from error
    except Exception as error:  # torch.load has no error type of its own, and raises many kinds
        raise UserError(f"{file} is not a call that `hw bench` saved") from error
