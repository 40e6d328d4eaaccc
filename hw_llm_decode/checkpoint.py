"""Where weights come from: safetensors files, in a folder or on the Hugging Face hub, or a random generator."""

import json
import math
from collections.abc import Callable
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path, PureWindowsPath
from typing import Any

import torch
from safetensors import SafetensorError, safe_open
from torch import Tensor

from hw_kernels.errors import UserError, suggest, warn
from hw_llm_decode.hub import NoAnswerError, NoSuchFileError, Snapshot
from hw_llm_decode.published import PUBLISHED, published
from hw_llm_decode.settings import completed, generation_of, require, warn_of_differences
from scratch_reference.fp8 import DEPTH, FP8, cast_back

SCALES = "_scale_inv"  # after an fp8 matrix's name; they multiply its values, whatever the name suggests
SINGLE, INDEX = "model.safetensors", "model.safetensors.index.json"
SETTINGS_FILES = ["generation_config.json", "preprocessor_config.json"]
VOCABULARIES = ["tokenizer.json", "vocab.json", "tokenizer.model"]
# The vocabularies and tokenizer_config.json are fetched last, so having them shows that the rest were fetched.
TOKENIZER_FILES = ["chat_template.jinja", "special_tokens_map.json", "added_tokens.json", "merges.txt"]
TOKENIZER_FILES += [*VOCABULARIES, "tokenizer_config.json"]


class Checkpoint:
    """A model's files. The small ones come first, so that a model can be refused before its weights are fetched."""

    random = False
    snapshot: Snapshot | None = None  # only a model from the hub has one

    def __init__(self, name: str) -> None:
        self.name, self.hub_id = name, None
        self.folder: Path | None = Path(name).expanduser()
        if not self.folder.is_dir():
            self.name = self.hub_id = hub_id_of(name)
            self.snapshot = Snapshot(self.hub_id)
            self.folder = self.snapshot.folder
            if not self.random and not all(map(self._has, self._shards())):
                for file in SETTINGS_FILES + TOKENIZER_FILES:
                    self.snapshot.fetch_optional(file)
        if not (stored := self.settings("config.json")):
            raise UserError(f"{self.name} has no config.json with settings in it, so it is not a model's folder")
        self.config = completed(stored)
        self.generation = generation_of(stored, self.settings("generation_config.json"))
        if not self.random:
            require(stored, {"transformers_weights": (None, SINGLE, INDEX)})
            warn_of_differences(self.name, self.config, self.generation)

    def __getstate__(self) -> dict[str, Any]:
        """A copy in another process opens the files and the tokenizer for itself."""
        return {name: value for name, value in vars(self).items() if name not in ("_readers", "tokenizer")}

    def settings(self, file: str) -> dict[str, Any]:
        """The contents of one JSON file; nothing, if the model has no such file."""
        if self.snapshot:
            try:
                self.snapshot.fetch_optional(file)
            except NoAnswerError:  # another program filled the cache, and did not record whether the file exists
                problem = f"{file} is not in the cache, and the hub cannot be reached"
                warn(f"{problem}. If {self.name} has that file, results may differ.")
        return self._read_json(file)

    def _has(self, file: str) -> bool:
        return self.folder is not None and (self.folder / file).is_file()

    def _read_json(self, file: str) -> dict[str, Any]:
        if self.folder is None or not self._has(file):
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

    def distinct(self, first: str, second: str) -> list[str]:
        """Which of two tensors have to be read: those that are stored, but only the first if the two are equal."""
        stored = [name for name in (first, second) if name in self._readers] or [first]
        return [first] if stored[1:] and self._readers[first]().equal(self._readers[second]()) else stored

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

        self._fetch_tokenizer()
        if not any(map(self._has, VOCABULARIES)):
            raise UserError(f"{self.name} has no tokenizer.json, so it cannot read or write text")
        try:
            return AutoTokenizer.from_pretrained(self.folder, trust_remote_code=False)
        except Exception as error:  # the tokenizers library raises nothing more exact
            raise UserError(f"{self.name}: the tokenizer does not load: {str(error).splitlines()[0]}") from error

    def _fetch_tokenizer(self) -> None:
        if self.snapshot and not (self._has("tokenizer_config.json") and any(map(self._has, VOCABULARIES))):
            for file in TOKENIZER_FILES:
                self.snapshot.fetch_optional(file)

    def fetch_weights(self) -> list[Path]:
        """The files that hold the tensors, downloaded if need be, and not opened."""
        with suppress(NoAnswerError):  # `tokenizer` reports this error, if the tokenizer is ever used
            self._fetch_tokenizer()  # after this method, a job must be able to run without a network
        if self.snapshot and not self._has(SINGLE):
            with suppress(NoSuchFileError):  # a model in a single file has no index
                self.snapshot.fetch(INDEX)
        return [self._fetch_shard(shard) for shard in self._shards()]

    def _shards(self) -> list[str]:
        """The names of the files that the index lists; but a single file comes first, as the index may be stale."""
        weight_map = {} if self._has(SINGLE) else self._read_json(INDEX).get("weight_map", {})
        if not isinstance(weight_map, dict):
            raise UserError(f"{self.name}: the weight_map in {INDEX} is not a JSON object")
        shards = sorted(set(map(str, weight_map.values())))
        for shard in shards:
            path = PureWindowsPath(shard)  # this kind of path splits at both / and \
            if path.anchor or ".." in path.parts:
                raise UserError(f"{self.name}: {INDEX} names {shard}, which is outside the model's folder")
        return shards or [SINGLE]

    def _fetch_shard(self, shard: str) -> Path:
        if self.snapshot:
            try:
                self.snapshot.fetch(shard)
            except NoSuchFileError as error:
                raise UserError(f"{error}; only safetensors weights are read") from error
        if self.folder is None or not self._has(shard):
            raise UserError(f"{self.name} has no {shard}; only safetensors weights are read")
        return self.folder / shard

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
        is_bare = not any("model." in name for name in readers)  # as `LlamaModel` or `WhisperModel` saves itself
        return readers | {f"model.{name}": reader for name, reader in readers.items() if is_bare}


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

    def __getstate__(self) -> dict[str, Any]:
        """A copy starts from the seed again, so every process gets the same weights."""
        return super().__getstate__() | {"generators": {}}

    @property
    def is_fp8(self) -> bool:
        return False

    def distinct(self, first: str, second: str) -> list[str]:
        return [first]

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
