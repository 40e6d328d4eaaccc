"""A batch of sequences being decoded, for any of the models."""

from collections.abc import Callable, Collection, Iterator, Sequence
from typing import Any, Protocol

import torch
from torch import Tensor

from hw_llm_decode.cache import PAGE_SIZE, AnyCache
from hw_llm_decode.graphs import Replay
from hw_llm_decode.loading import Model
from hw_llm_decode.sampling import Choose

GRAPH_CAPACITY = 4096  # growing the cache means recording again, so under graphs a small batch's starts this roomy
GRAPH_PROMPT = 512  # shorter prompts are padded to this, so that one graph reads them all
GRAPH_BATCH = 4  # with more prompts than this, or longer ones, the kernels take longer than their launches


class AnyDecoder(Protocol):
    context: int

    def new_cache(self, batch: int) -> AnyCache: ...
    def embed(self, ids: Tensor) -> Tensor: ...
    def __call__(self, x: Tensor, positions: Tensor, cache: Any) -> Tensor: ...
    def logits(self, x: Tensor) -> Tensor: ...


class Session:
    """The cache, the next tokens and their positions. All are on the device, so a step needs nothing from the host."""

    def __init__(self, model: Model, decoder: AnyDecoder, batch: int, choose: Choose) -> None:
        self.decoder, self.batch, self.choose = decoder, batch, choose
        self.cache = decoder.new_cache(batch)
        self.tokens = torch.zeros(batch, 1, dtype=torch.int64, device=model.weights.device)
        self.positions = torch.zeros_like(self.tokens)
        self.longest = 0  # the largest of the positions, kept on the host
        self.lengths: dict[int, int] = {}  # likewise, of each sequence that is still running
        self.logits = torch.empty(0)  # [batch, vocabulary]: those that `tokens` were chosen from
        self.graphed = model.eager_because is None
        self._replay_step: Replay[Tensor] = Replay(model)
        self._replay_prefill: Replay[Tensor] = Replay(model)
        self._padded_prompts: Tensor | None = None

    def restart(self) -> None:
        self.positions.zero_()
        self.longest = 0

    def reserve(self, tokens: int) -> None:
        """Make room for sequences this long. The cache doubles, so its cost follows the length that is reached."""
        if moved := tokens > self.cache.capacity:
            least = PAGE_SIZE if not self.graphed else GRAPH_CAPACITY // (1 if self.batch <= GRAPH_BATCH else 4)
            self.cache.grow(min(max(least, 1 << (tokens - 1).bit_length()), self.decoder.context))
        if self.cache.allot(self.lengths, roomy=self.graphed) or moved:
            self._replay_step.forget()
            self._replay_prefill.forget()

    def prefill(self, x: Tensor, lengths: Sequence[int]) -> None:
        """Begin with the embedded prompts x [batch, tokens, width], and choose each one's first token.

        Shorter prompts are padded on the right. No real token looks at the padding, which comes after it, and
        decoding writes over its rows in the cache; so no kernel needs to know about it.
        """
        self.longest, self.lengths = x.shape[1], dict(enumerate(lengths))
        self.reserve(self.longest)
        self.positions.copy_(torch.tensor(lengths)[:, None], non_blocking=True)
        if not (self.graphed and self.batch <= GRAPH_BATCH and self.longest <= GRAPH_PROMPT <= self.cache.capacity):
            self.logits = self._prefill(x)
            return
        if self._padded_prompts is None:
            self._padded_prompts = x.new_empty(self.batch, GRAPH_PROMPT, x.shape[2])
        padded = self._padded_prompts.zero_()
        padded[:, : self.longest] = x
        self.logits = self._replay_prefill(lambda: self._prefill(padded))

    def step(self, tokens: Tensor | None = None) -> None:
        """Read one more token of each sequence, those last chosen unless others are given, and choose the next."""
        if tokens is not None:
            self.tokens.copy_(tokens.view(-1, 1), non_blocking=True)
        self.longest += 1
        self.lengths = {row: length + 1 for row, length in self.lengths.items()}
        self.reserve(self.longest)
        self.logits = self._replay_step(self._step)

    def stream(self, limit: int, stops: Collection[int] = (), watch: "Watch | None" = None) -> Iterator[dict[int, int]]:
        """Each step's tokens by sequence, until all have stopped, or `limit` or the context is reached.

        `watch` is shown the session, and the step's number, before that step's tokens and logits are overwritten.
        """
        running, steps = list(range(self.batch)), min(limit, self.decoder.context - self.longest)
        for number in range(steps):
            if watch:
                watch(self, number)
            remaining = steps - 1 - number
            arrival = self._send_tokens()
            # Under graphs, queue the next step before waiting for this one, so the GPU never waits for Python.
            if remaining and self.graphed:
                self.step()
            tokens = arrival()
            running = [row for row in running if tokens[row] not in stops]
            if not running:
                return
            self.lengths = {row: self.lengths[row] for row in self.lengths.keys() & running}
            yield {row: tokens[row] for row in running}
            if remaining and not self.graphed:
                self.step()

    def collect(self, steps: Iterator[dict[int, int]]) -> list[list[int]]:
        """A stream's tokens, as one list for each sequence."""
        sequences: list[list[int]] = [[] for _ in range(self.batch)]
        for step in steps:
            for row, token in step.items():
                sequences[row].append(token)
        return sequences

    def _prefill(self, x: Tensor) -> Tensor:
        hidden = self.decoder(x, torch.arange(x.shape[1], device=x.device).expand(self.batch, -1), self.cache)
        return self._choose_after(hidden[torch.arange(self.batch, device=x.device), self.positions[:, 0] - 1])

    def _step(self) -> Tensor:
        hidden = self.decoder(self.decoder.embed(self.tokens), self.positions, self.cache)
        self.positions += 1
        return self._choose_after(hidden[:, 0])

    def _choose_after(self, hidden: Tensor) -> Tensor:
        logits = self.decoder.logits(hidden)
        self.tokens.copy_(self.choose(logits, self.positions)[:, None])
        return logits

    def _send_tokens(self) -> Callable[[], list[int]]:
        """Start copying the tokens to the host. The result waits for that copy, and for nothing queued after it."""
        tokens = self.tokens[:, 0].to("cpu", non_blocking=True)
        if not self.tokens.is_cuda:
            return tokens.tolist
        copied = torch.cuda.current_stream().record_event()

        def arrival() -> list[int]:
            copied.synchronize()
            return tokens.tolist()

        return arrival


Watch = Callable[[Session, int], None]
