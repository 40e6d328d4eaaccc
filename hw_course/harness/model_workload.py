"""What is run when a whole model is measured: it transcribes clips, or it continues prompts."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import cycle, islice
from pathlib import Path
from typing import Any, ClassVar, Self

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_asr.audio import SAMPLE_RATE, load_audio
from hw_asr.recognizer import Recognizer, Transcript
from hw_asr.transcribe import build_recognizer
from hw_course.bench.data import find_clips, read_tokens
from hw_course.harness.accuracy import PERPLEXITY_MARGIN, WER_MARGIN, Accuracy, Steps
from hw_course.harness.in_child import no_time_limit, tick
from hw_course.harness.timing import Clock
from hw_course.harness.word_errors import is_english, word_error_rate, words_of
from hw_kernels.errors import UserError
from hw_kernels.plan import Ops, Plan
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.loading import Model, choose_device, dtype_name, sketch
from hw_llm_decode.session import Session, Watch
from hw_llm_decode.variant import AS_PUBLISHED, Variant
from hw_llm_decode.weights import Weights

PERPLEXITY_WINDOW = 512


@dataclass(eq=False)
class ModelWorkload(ABC):
    """The parent makes and prepares a workload. The child loads the weights, and runs it."""

    task: ClassVar[str]
    weights: Weights
    batch: int
    new_tokens: int
    data: Path | None = None
    limit: int | None = None  # of clips, or of windows of text
    notes: list[str] = field(default_factory=list)
    interpreted: bool = False  # if true, the work is shortened for Triton's interpreter

    @property
    def trained(self) -> bool:
        return not self.weights.checkpoint.random

    @property
    def on_gpu(self) -> bool:
        return self.weights.device.type == "cuda"

    @property
    def description(self) -> dict[str, Any]:
        """The fields by which a result says what was run."""
        model, dtype = self.weights.checkpoint.name, dtype_name(self.weights.dtype)
        return {"model": model, "task": self.task, "weights": "trained" if self.trained else "random", "dtype": dtype}

    def tables(self, plan: Plan) -> list[Ops]:
        """Which backend would fill each slot of each layer. No student's file is run to find that out."""
        tables = []
        for table in self._torch_tables:
            slots = plan.slots(table.scope, table.slots)
            called = {op: table.functions[op] for op in slots.keys() - plan.hidden(table)}
            tables.append(replace(table, slots=slots, functions=called))
        return tables

    @cached_property
    def _torch_tables(self) -> Sequence[Ops]:
        return sketch(self.build, self.weights, Plan("torch")).scopes

    def __getstate__(self) -> dict[str, Any]:
        """A child reads the weights itself."""
        state = vars(self) | {"weights": replace(self.weights, made={})}
        state.pop("_torch_tables", None)
        return state

    def load(self) -> Self:
        choose_device(str(self.weights.device))
        with no_time_limit():
            self.build(self.weights, Plan("torch"))
        return self

    def run(self, model: Any, watch: Watch = tick) -> Any:
        """The work that is timed. By default, one batch runs for a fixed number of tokens, even past an end token."""
        with self.begin(model) as session:
            return session.collect(session.stream(self.new_tokens, watch=watch))

    def follow(self, model: Any, tokens: Sequence[Tensor]) -> Iterator[Session]:
        """Run the first batch again, fed the tokens that an earlier run chose. Yields the session after each step."""
        with self.begin(model) as session:
            yield session
            for each in tokens[:-1]:
                session.step(each)
                yield session

    @abstractmethod
    def build(self, weights: Weights, plan: Plan) -> Model: ...

    @abstractmethod
    def prepare(self) -> None:
        """Read the data, so that an error in the data shows before any weights are loaded."""

    @abstractmethod
    def begin(self, model: Any) -> Session:
        """Start the first batch."""

    @abstractmethod
    def score(self, model: Any, output: Any, scores: Accuracy) -> None:
        """Enter in `scores` how good the output of `run` was. This needs trained weights."""

    @abstractmethod
    def judge(self, scores: Accuracy, torchs: Accuracy) -> None:
        """Fail the scores if they are too far from those of the `torch` plan."""


class TimedRun:
    """One timed run of a workload. It keeps the steps of the first batch, so that this very run can be checked."""

    def __init__(self, workload: ModelWorkload, model: Model) -> None:
        self.first_batch = Steps()
        self.batches = self.steps = self.generated = self.prompt_tokens = self.cache_bytes = 0
        self.clock = Clock(workload.weights.device)  # it gets a mark for each token of the first batch
        self.output = workload.run(model, self._watch)
        self.total_ms = self.clock.ms_so_far()

    @property
    def first_token_ms(self) -> float:
        return self.clock.ms_between(0, 1)

    @property
    def step_ms(self) -> float:
        tokens = len(self.first_batch.tokens)
        return self.clock.ms_between(1, tokens) / (tokens - 1)

    def _watch(self, session: Session, step: int) -> None:
        if step == 0:
            self.batches += 1
        else:
            self.steps += 1
        self.generated += session.batch
        if self.batches == 1:
            self.clock.mark()
            self.first_batch.add(session)
            self.prompt_tokens, self.cache_bytes = self.prompt_tokens or session.longest, session.cache.nbytes
        tick()


@dataclass(eq=False)
class SpeechWorkload(ModelWorkload):
    task = "asr"
    language: str | None = None

    @property
    def audio_ms(self) -> float:
        return 1e3 * sum(map(len, self.audio)) / SAMPLE_RATE

    def build(self, weights: Weights, plan: Plan) -> Recognizer:
        return build_recognizer(weights, plan)

    def prepare(self) -> None:
        if not self.trained:
            noise = torch.Generator().manual_seed(0)
            self.audio = [0.1 * torch.randn(30 * SAMPLE_RATE, generator=noise) for _ in range(self.batch)]
            return
        self.clips = find_clips(self.data)[: self.limit]
        self.audio = [load_audio(clip.path) for clip in self.clips]
        self.said = [clip.transcript for clip in self.clips]
        self.words = sum(len(words_of(text, is_english(self.language, text))) for text in self.said)
        if not self.words or not any(map(len, self.audio)):
            raise UserError(f"{self.data}: the clips hold no words to score")

    def begin(self, model: Recognizer) -> Session:
        return model.begin(list(islice(model.pieces(self.audio, self.language), self.batch)))

    def run(self, model: Recognizer, watch: Watch = tick) -> Any:
        if not self.trained:
            return super().run(model, watch)
        return model.transcribe(self.audio, self.language, self.batch, watch)

    def score(self, model: Any, output: Sequence[Transcript], scores: Accuracy) -> None:
        heard, languages = [each.text for each in output], [self.language or each.language for each in output]
        scores.sample = heard[0].strip()
        if errors := word_error_rate(self.said, heard, languages):
            scores.wer, scores.wer_said, scores.wer_heard = errors.rate, errors.said, errors.heard
            scores.wer_clip = self.clips[errors.worst].path.name

    def judge(self, scores: Accuracy, torchs: Accuracy) -> None:
        if scores.wer is not None and torchs.wer is not None:
            one_word = 1 / self.words
            if scores.wer > torchs.wer + max(WER_MARGIN, one_word) + 1e-9:
                scores.fail(f"the word error rate is {scores.wer:.1%}, against torch's {torchs.wer:.1%}")


@dataclass(eq=False)
class TextWorkload(ModelWorkload):
    task = "llm"
    prompt_tokens: int = 512
    variant: Variant = AS_PUBLISHED

    def build(self, weights: Weights, plan: Plan) -> LanguageModel:
        return LanguageModel(weights, plan, self.variant)

    def check_context(self) -> int:
        context = int(self.weights.checkpoint.config["max_position_embeddings"])
        if self.prompt_tokens + self.new_tokens > context:
            raise UserError(
                f"{self.prompt_tokens} + {self.new_tokens} tokens are past the model's context of {context}"
            )
        return context

    def prepare(self) -> None:
        self.notes += self.build(self.weights.sketch(), Plan("torch")).decoder.notes
        config, context = self.weights.checkpoint.config, self.check_context()
        if self.trained:
            size = min(PERPLEXITY_WINDOW, context - 1)
            needed = self.limit and max(self.limit * size, 7 * self.batch + self.prompt_tokens)
            ids = read_tokens(self.data, self.weights.checkpoint.tokenizer, needed)
            if len(ids) < 2:
                raise UserError(f"{self.data}: perplexity needs at least two tokens")
            self.windows = [ids[start : start + size] for start in range(0, len(ids) - 1, size)][: self.limit]
            self.prompts = [
                list(islice(cycle(ids), 7 * row, 7 * row + self.prompt_tokens)) for row in range(self.batch)
            ]
        else:
            shape, seeded = (self.batch, self.prompt_tokens), torch.Generator().manual_seed(0)
            self.prompts = torch.randint(config["vocab_size"], shape, generator=seeded).tolist()

    def begin(self, model: LanguageModel) -> Session:
        return model.begin(self.prompts)

    def score(self, model: LanguageModel, output: Sequence[list[int]], scores: Accuracy) -> None:
        scores.perplexity, scores.sample = self.perplexity(model.score), model.decode(output[0])

    def perplexity(self, logits_of: Callable[[list[int]], Tensor]) -> float:
        """The exponential of the mean loss on each token, given the tokens before it in its window."""
        loss = 0.0
        for ids in self.windows:
            logits = logits_of(ids)[:-1].float()
            loss += F.cross_entropy(logits, torch.tensor(ids[1:], device=logits.device), reduction="sum").item()
        return math.exp(min(loss / sum(len(ids) - 1 for ids in self.windows), 700))

    def judge(self, scores: Accuracy, torchs: Accuracy) -> None:
        ours, theirs = scores.perplexity, torchs.perplexity
        if ours is not None and theirs is not None and not abs(ours / theirs - 1) <= PERPLEXITY_MARGIN:
            scores.fail(f"the perplexity is {ours:.4g}, against torch's {theirs:.4g}")
