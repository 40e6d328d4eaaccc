"""Where weights come from: safetensors files, in a folder or on the Hugging Face hub, or a random generator."""

import json
import math
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hw_kernels.errors import UserError, suggest
from hw_llm_decode.published import PUBLISHED, published
from scratch_reference.fp8 import DEPTH, FP8, cast_back

SCALES = "_scale_inv"  # after an fp8 matrix's name; they multiply its values, whatever the name suggests
SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SMALL_FILES = ["*.json", "*.jinja", "merges.txt", "tokenizer.model"]
USUAL_FILES = ["config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"]


class Checkpoint:
    """A model's files. The small ones come first, so that a model can be refused before its weights are fetched."""

    random = False

    def __init__(self, name: str) -> None:
        self.name, self.hub_id = name, None
        self.folder: Path | None = Path(name).expanduser()
        if not self.folder.is_dir():
            self.name = self.hub_id = hub_id_of(name)
            self.folder = download(self.hub_id, SMALL_FILES, enough=USUAL_FILES)
        self.config = self.settings("config.json")
        self.generation = self.settings("generation_config.json")
        if not self.config:
            raise UserError(f"{self.name} has no config.json with settings in it, so it is not a model's folder")

    def settings(self, file: str) -> dict[str, Any]:
        """The contents of one JSON file; nothing, if the model has no such file."""
        if self.folder is None or not (self.folder / file).is_file():
            return {}
        try:
            return dict(json.loads((self.folder / file).read_bytes()))
        except (ValueError, TypeError) as error:
            raise UserError(f"{self.folder / file} is not a JSON object: {error}") from error

    def read_into(self, name: str, out: Tensor) -> None:
        """Copy a stored tensor into `out`, which may be a view that splits the stored tensor's first or last axis."""
        if name not in self._readers:
            raise UserError(f"{self.name} has no tensor named {name}")
        stored = self._readers[name]()
        if stored.numel() != out.numel() or (stored.shape[0] != out.shape[0] and stored.shape[-1] != out.shape[-1]):
            raise UserError(f"{self.name}: {name} is {list(stored.shape)}, but config.json implies {list(out.shape)}")
        if stored.dtype == FP8 != out.dtype:
            stored = cast_back(stored.flatten(0, -2), self.scales_by_row(name).flatten(0, -2), 1, DEPTH, out.dtype)
        out.copy_(stored.view(out.shape))

    def has_scales(self, name: str) -> bool:
        return name + SCALES in self._readers

    def scales_by_row(self, name: str) -> Tensor:
        """For a stored fp8 matrix [N, K], the scales of its blocks, repeated for each row: [N, ⌈K / 128⌉]."""
        if not self.has_scales(name):
            raise UserError(f"{self.name}: {name} is in fp8, but there is no {name}{SCALES}")
        scales, (*stack, N, K) = self._readers[name + SCALES](), self._readers[name]().shape
        if scales.shape != (*stack, -(-N // DEPTH), -(-K // DEPTH)):
            raise UserError(f"{self.name}: {name}{SCALES} is {list(scales.shape)}, which is not one scale to a block")
        return scales.float().repeat_interleave(DEPTH, dim=-2)[..., :N, :].contiguous()

    @property
    def is_fp8(self) -> bool:
        """Of all the ways to quantise, the one that is read is DeepSeek-V3's: e4m3, in blocks of 128 × 128."""
        if not (how := self.config.get("quantization_config")):
            return False
        if (how.get("quant_method"), how.get("fmt", "e4m3"), how.get("weight_block_size")) != (
            "fp8",
            "e4m3",
            [DEPTH] * 2,
        ):
            raise UserError(f"{self.name} is quantised in a way that is not read; only fp8 in 128 × 128 blocks is")
        return True

    @cached_property
    def tokenizer(self) -> Any:
        from transformers import AutoTokenizer

        vocabularies = ("tokenizer.json", "tokenizer.model", "vocab.json")
        if self.folder is None or not any((self.folder / file).is_file() for file in vocabularies):
            raise UserError(f"{self.name} has no tokenizer.json, so it cannot read or write text")
        try:
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises nothing more exact
            raise UserError(f"{self.name}: the tokenizer does not load: {str(error).splitlines()[0]}") from error

    def fetch_weights(self) -> list[Path]:
        """The files that hold the tensors, downloaded if need be, and not opened."""
        if self.hub_id and self.folder and not (self.folder / SINGLE).is_file():
            download(self.hub_id, [INDEX], enough=[INDEX])
        shards = sorted(set(self.settings(INDEX).get("weight_map", {}).values())) or [SINGLE]
        folder = download(self.hub_id, shards, enough=shards) if self.hub_id else Path(self.name).expanduser()
        for shard in shards:
            if not (folder / shard).is_file():
                raise UserError(f"{self.name} has no {shard}; only safetensors weights are read")
        return [folder / shard for shard in shards]

    @cached_property
    def _readers(self) -> dict[str, Callable[[], Tensor]]:
        """For each tensor's name, a function that reads it from its file."""
        readers: dict[str, Callable[[], Tensor]] = {}
        for shard in self.fetch_weights():
            try:
                file = safe_open(shard, "pt")
            except SafetensorError as error:
                raise UserError(f"{shard} is truncated or damaged: {error}") from error
            # transformers 5.17 saves GLM-ASR's decoder with one "model" too many.
            names = file.keys()
            readers |= {name.replace(".model.model.", ".model."): partial(file.get_tensor, name) for name in names}
        return readers


class RandomCheckpoint(Checkpoint):
    """A model's shapes, filled on the device with values that keep activations near unit size."""

    random = True

    def __init__(self, name: str) -> None:
        if not Path(name).is_dir() and (entry := published(name)):
            self.name, self.folder = entry.hub_id or name, None
            self.config, self.generation = entry.config, entry.generation
        else:
            super().__init__(name)
        self.generators: dict[torch.device, torch.Generator] = {}

    @property
    def is_fp8(self) -> bool:
        return False

    def has_scales(self, name: str) -> bool:
        return False

    def read_into(self, name: str, out: Tensor) -> None:
        if out.ndim == 1:
            mean, spread = (1.0, 0.1) if name.endswith("norm.weight") else (0.0, 0.02)
        else:
            # Embeddings are as large as what the layers add to them. Smaller, and all tokens would soon look
            # alike, choose the same few experts, and flatter the benchmark.
            mean, spread = 0.0, 1.0 if "embed" in name else 1 / math.sqrt(max(out.shape[-1], 16))
        if out.device not in self.generators:
            self.generators[out.device] = torch.Generator(out.device).manual_seed(0)
        out.normal_(mean, spread, generator=self.generators[out.device])


def hub_id_of(name: str) -> str:
    if entry := PUBLISHED.get(name.lower()):
        if entry.hub_id is None:
            raise UserError(f"{name} has no trained weights; it is for `hw bench --random-weights`")
        return entry.hub_id
    if name.count("/") != 1 or name.startswith((".", "/", "~")):
        raise UserError(f"the model '{name}' is no folder, hub id or short name; {suggest(name, PUBLISHED)}")
    return name


def download(hub_id: str, files: list[str], enough: list[str]) -> Path:
    """The folder in the hub's cache that holds these files. If `enough` of them are there, the hub is not asked."""
    from huggingface_hub import errors, snapshot_download, try_to_load_from_cache

    try:
        cached = [try_to_load_from_cache(hub_id, file) for file in enough]
        if all(isinstance(path, str) for path in cached):
            return Path(str(cached[0])).parent
        return Path(snapshot_download(hub_id, allow_patterns=files))
    except errors.GatedRepoError as error:
        raise UserError(f"{hub_id} is gated: accept its terms on huggingface.co, then run `hf auth login`") from error
    except (errors.RepositoryNotFoundError, errors.HFValidationError) as error:
        raise UserError(f"'{hub_id}' is neither a folder nor a public model on huggingface.co") from error
    except Exception as error:  # the hub's HTTP library, and so its errors, change from version to version
        cause = error.__cause__ or error
        reason = f"{type(cause).__name__}: {str(cause).strip().splitlines()[0] if str(cause) else 'no answer'}"
        raise UserError(f"{hub_id} is not downloaded, and the network did not give it ({reason})") from error
