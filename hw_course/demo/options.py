"""What is settled when the demo starts, and cannot be changed from the page: the folders, the models, the device."""

from argparse import ArgumentParser
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

from hw_kernels.edition import EDITION
from hw_kernels.errors import UsageError
from hw_kernels.files import DEFAULT_FOLDER

ASR_MODELS = ("whisper-tiny",)
LLM_MODELS = ("smollm2", "granite")


@dataclass(frozen=True)
class Options:
    folders: tuple[str, ...] = ()
    asr_models: tuple[str, ...] = ASR_MODELS
    llm_models: tuple[str, ...] = LLM_MODELS
    device: str | None = None
    dtype: str | None = None


class Parser(ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(message)


def read_options(arguments: Sequence[str]) -> Options:
    """From what follows `--` in `streamlit run demo.py -- --kernels DIR`."""
    parser = Parser(add_help=False, allow_abbrev=False)
    for repeatable in ("--kernels", "--asr-model", "--llm-model"):
        parser.add_argument(repeatable, action="append")
    for single in ("--device", "--dtype"):
        parser.add_argument(single)
    given = parser.parse_args(arguments)

    folders = given.kernels or ([DEFAULT_FOLDER] if Path(DEFAULT_FOLDER).is_dir() else EDITION.folders)
    return Options(
        tuple(dict.fromkeys(map(folder_name, folders))),
        tuple(given.asr_model or ASR_MODELS),
        tuple(given.llm_model or LLM_MODELS),
        given.device,
        given.dtype,
    )


def folder_name(folder: str) -> str:
    """What a plan calls this folder."""
    if not Path(folder).expanduser().is_dir():
        raise UsageError(f"--kernels {folder}: no such folder; `hw init` makes one")
    if "," in folder or "=" in folder:
        raise UsageError(f"--kernels {folder}: a plan cannot name a folder with ',' or '=' in its path")
    name = str(Path(folder))
    return f"./{name}" if name in ("torch", "example", "tuned") else name
