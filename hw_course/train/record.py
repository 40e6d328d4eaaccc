"""What a run keeps in its folder: the trained model, and everything that it needs to resume."""

import json
import shutil
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file
from torch import Tensor

from hw_course.harness.timing import Timing
from hw_course.train.model import TrainedModel
from hw_kernels.errors import UsageError, UserError
from hw_llm_decode.checkpoint import SETTINGS_FILES, SINGLE, TOKENIZER_FILES

STATE = "training.safetensors"
IF_NOT_FINITE = "try a smaller --lr, and run `hw check training`"


@dataclass
class Training:
    """A run so far. It can resume only with the same `settings`, because they decide its losses."""

    settings: dict[str, Any]
    losses: list[float] = field(default_factory=list)  # of each step's batch, before that step's update
    torch_losses: list[float] = field(default_factory=list)  # of the first steps, with the plan `torch`
    step_ms: list[float] = field(default_factory=list)

    @property
    def tokens_per_s(self) -> float:
        """From the median step, so the time that the first step spends in compiling hardly counts."""
        return float(
            1e3 * self.settings["batch"] * self.settings["length"] / Timing(self.step_ms[1:] or self.step_ms).ms
        )


def resume(folder: Path, settings: dict[str, Any], model: TrainedModel) -> Training:
    """The run that the folder holds, or a new run if the folder is empty. The model gets that run's weights."""
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / STATE).exists():
        if any(folder.glob("[!.]*")):
            raise UsageError(f"{folder} has other files in it; give --out a new or an empty folder")
        return Training(settings)
    try:
        with safe_open(folder / STATE, "pt") as file:
            run = Training(**json.loads((file.metadata() or {})["run"]))
            if changed := next((name for name in settings if run.settings.get(name) != settings[name]), None):
                raise UsageError(
                    f"{folder} holds a run with another --{changed} ({run.settings.get(changed)}); "
                    "give the same options to resume it, or give --out a new folder"
                )
            model.restore({key: file.get_tensor(key) for key in model.state})
    except (SafetensorError, KeyError, TypeError, ValueError, RuntimeError) as error:
        raise UserError(f"{folder / STATE} is damaged, or is of another model; give --out a new folder") from error
    return run


def save_state(folder: Path, run: Training, model: TrainedModel) -> None:
    if not all(x.isfinite().all() for x in model.state.values()):  # the loss would show this only in the next step
        raise UserError(f"step {len(run.losses)} gave NaN or infinite values, so it is not saved; {IF_NOT_FINITE}")
    write(folder / STATE, model.state, {"run": json.dumps(asdict(run))})


def save_model(folder: Path, model: TrainedModel) -> None:
    """Write a checkpoint that `hw generate` and transformers can load."""
    checkpoint = model.weights.checkpoint
    for name in (*SETTINGS_FILES, *TOKENIZER_FILES):
        if checkpoint.folder and (checkpoint.folder / name).is_file():
            shutil.copyfile(checkpoint.folder / name, folder / name)
    config = checkpoint.settings("config.json") | {"dtype": str(model.weights.dtype).removeprefix("torch.")}
    config = {key: value for key, value in config.items() if key not in ("torch_dtype", "quantization_config")}
    config["tie_word_embeddings"] = model.decoder.head is model.decoder.table
    (folder / "config.json").write_text(json.dumps(config, indent=2))
    write(folder / SINGLE, model.published(), {"format": "pt"})


def write(file: Path, tensors: dict[str, Tensor], metadata: dict[str, str]) -> None:
    """A file gets its name only when it is whole, so a run that is killed still has the file from before."""
    unfinished = file.with_name(".unfinished")  # a folder, because safetensors writes to a file with a random name
    shutil.rmtree(unfinished, ignore_errors=True)  # a run that was killed may have left gigabytes there
    unfinished.mkdir()
    try:
        save_file(tensors, unfinished / file.name, metadata)
    except SafetensorError as error:
        raise UserError(f"cannot write to {file.parent}: {error}") from error
    (unfinished / file.name).replace(file)
    unfinished.rmdir()
