"""What the benchmark asks of a model: to transcribe clips, or to continue prompts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any, ClassVar

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_asr.recognizer import Recognizer
from hw_asr.transcribe import build_recognizer
from hw_course.bench.data import find_clips, read_text
from hw_course.bench.report import PERPLEXITY_MARGIN, WER_MARGIN, Row
from hw_kernels.errors import UserError
from hw_kernels.plan import Plan
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import Model, dtype_name
from hw_llm_decode.session import Session, Watch
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

PERPLEXITY_WINDOW = 512


@dataclass(eq=False)
class Task(ABC):
    name: ClassVar[str]
    weights: Weights
    batch: int
    new_tokens: int
    data: Path | None = None
    limit: int | None = None  # of clips, or of windows of text
    notes: list[str] = field(default_factory=list)

    @property
    def trained(self) -> bool:
        return not self.weights.checkpoint.random

    def new_row(self, kernels: str) -> Row:
        name, dtype = self.weights.checkpoint.name, dtype_name(self.weights.dtype)
        return Row(
            name, kernels, self.name, "trained" if self.trained else "random", dtype, self.batch, notes=[*self.notes]
        )

    def run(self, model: Any, watch: Watch) -> Any:
        """The work that is timed. By default: one batch, for a fixed number of tokens, whatever they are."""
        with self.begin(model) as session:
            return session.collect(session.stream(self.new_tokens, watch=watch))

    def follow(self, model: Any, tokens: Sequence[Tensor]) -> Iterator[Session]:
        """The first batch again, fed the tokens that an earlier run chose. Yields the session after each choice."""
        with self.begin(model) as session:
            yield session
            for each in tokens[:-1]:
                session.step(each)
                yield session

    @abstractmethod
    def build(self, weights: Weights, plan: Plan) -> Model: ...

    @abstractmethod
    def prepare(self) -> None:
        """Read the data, so that a fault in it shows before any weights are loaded."""

    @abstractmethod
    def begin(self, model: Any) -> Session:
        """Start the first batch."""

    @abstractmethod
    def score(self, model: Any, output: Any, row: Row) -> None:
        """Enter in the row how good the output of `run` was."""

    @abstractmethod
    def judge(self, row: Row, baseline: Row) -> None:
        """Fail the row if its score is too far from the baseline's."""


@dataclass(eq=False)
class Speech(Task):
    name = "asr"
    language: str | None = None

    def build(self, weights: Weights, plan: Plan) -> Recognizer:
        return build_recognizer(weights, plan)

    def prepare(self) -> None:
        if not self.trained:
            noise = torch.Generator().manual_seed(0)
            self.audio = [0.1 * torch.randn(30 * SAMPLE_RATE, generator=noise) for _ in range(self.batch)]
            return
        clips = find_clips(self.data)[: self.limit]
        self.audio = [load_audio(clip.path) for clip in clips]
        self.said = [self.normalize(clip.transcript) for clip in clips]
        if not any(self.said) or not any(map(len, self.audio)):
            raise UserError(f"{self.data}: the clips hold no words to score")

    def begin(self, model: Recognizer) -> Session:
        return model.begin(list(islice(model.pieces(self.audio, self.language), self.batch)))

    def run(self, model: Recognizer, watch: Watch) -> Any:
        if not self.trained:
            return super().run(model, watch)
        return [transcript.text for transcript in model.transcribe(self.audio, self.language, self.batch, watch)]

    def score(self, model: Any, output: Sequence[Any], row: Row) -> None:
        row.real_time_factor = (row.total_ms or 0) / 1e3 / (sum(map(len, self.audio)) / SAMPLE_RATE)
        if self.trained:
            import jiwer

            row.wer, row.sample = jiwer.wer(self.said, [self.normalize(text) for text in output]), output[0].strip()

    def judge(self, row: Row, baseline: Row) -> None:
        if row.wer is not None and baseline.wer is not None:
            one_word = 1 / sum(len(text.split()) for text in self.said)
            if row.wer > baseline.wer + max(WER_MARGIN, one_word) + 1e-9:
                row.fail(f"the word error rate is {row.wer:.1%}, against torch's {baseline.wer:.1%}")

    @cached_property
    def normalize(self) -> Callable[[str], str]:
        """Whisper's normaliser: case, punctuation and the spelling of numbers are not errors."""
        from transformers.models.whisper.english_normalizer import EnglishTextNormalizer

        return EnglishTextNormalizer(self.weights.checkpoint.settings("normalizer.json"))


@dataclass(eq=False)
class Text(Task):
    name = "llm"
    prompt_tokens: int = 512
    variant: Variant = AS_PUBLISHED

    def build(self, weights: Weights, plan: Plan) -> LanguageModel:
        return LanguageModel(weights, plan, self.variant)

    def prepare(self) -> None:
        config = self.weights.checkpoint.config
        self.notes += self.build(self.weights.sketch(), Plan("torch")).decoder.notes
        if self.prompt_tokens + self.new_tokens > (context := config["max_position_embeddings"]):
            raise UserError(
                f"{self.prompt_tokens} + {self.new_tokens} tokens are past the model's context of {context}"
            )
        if self.trained:
            ids = self.weights.checkpoint.tokenizer.encode(read_text(self.data), verbose=False)
            if len(ids) < 2:
                raise UserError(f"{self.data}: perplexity needs at least two tokens")
            size = min(PERPLEXITY_WINDOW, context - 1)
            self.windows = [ids[start : start + size] for start in range(0, len(ids) - 1, size)][: self.limit]
            self.prompts = [
                list(islice(cycle(ids), 7 * row, 7 * row + self.prompt_tokens)) for row in range(self.batch)
            ]
        else:
            shape, seeded = (self.batch, self.prompt_tokens), torch.Generator().manual_seed(0)
            self.prompts = torch.randint(config["vocab_size"], shape, generator=seeded).tolist()

    def begin(self, model: LanguageModel) -> Session:
        return model.begin(self.prompts)

    def score(self, model: LanguageModel, output: Sequence[list[int]], row: Row) -> None:
        if self.trained:
            row.perplexity, row.sample = self.perplexity(model.score), model.decode(output[0])

    def perplexity(self, logits_of: Callable[[list[int]], Tensor]) -> float:
        """The exponential of the mean surprise at each token, given those before it in its window."""
        surprise = 0.0
        for ids in self.windows:
            logits = logits_of(ids)[:-1].float()
            surprise += F.cross_entropy(logits, torch.tensor(ids[1:], device=logits.device), reduction="sum").item()
        return math.exp(min(surprise / sum(len(ids) - 1 for ids in self.windows), 700))

    def judge(self, row: Row, baseline: Row) -> None:
        ours, theirs = row.perplexity, baseline.perplexity
        if ours is not None and theirs is not None and not abs(ours / theirs - 1) <= PERPLEXITY_MARGIN:
            row.fail(f"the perplexity is {ours:.4g}, against torch's {theirs:.4g}")
