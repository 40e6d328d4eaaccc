"""A session holds a cache and its CUDA graphs, for a fixed number of sequences. All the models use sessions.

A seat is a sequence's index in the batch. To read tokens is to run them through the decoder, which adds them to the
cache.

>>> with model.session(2) as session:
...     seat = session.admit()
...     session.extend({seat: [5, 6, 7]})   # reads a prompt, and chooses the token after it
...     session.step()                      # reads that token, and chooses the next
...     session.rewind(seat, 1)
...     session.release(seat)
"""

from array import array
from collections.abc import Callable, Collection, Hashable, Iterator, Mapping, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from itertools import accumulate, chain
from math import isfinite
from typing import Any, Generic, Protocol, Self, TypeVar

import numpy as np
import torch
from torch import Tensor

from hw_kernels.errors import UsageError, UserError
from hw_llm_decode.batch import Batch, Chunk, Packing, integers
from hw_llm_decode.cache import Cache
from hw_llm_decode.graphs import Replay, Replays, padded_length
from hw_llm_decode.loading import Model
from hw_llm_decode.sampling import Choose
from hw_llm_decode.transfers import fetch, send

# A CUDA graph must be recorded again when the cache grows. So the cache starts with room for this many tokens.
GRAPH_CAPACITY = 4096
FEW_SEATS, MANY_SEATS_CAPACITY = 4, 1024  # a session of more seats starts with less room
# With more prompt tokens than this in one pass, the kernels take longer than their launches, so a graph does not help.
GRAPH_TOKENS = 8192

NAN_LOGITS = (
    "the logits for token {} are NaN or infinite. The cause is a wrong kernel (`hw check` finds it), "
    "a number too large for fp16 (try another --dtype), or damaged weights"
)


class AnyDecoder(Protocol):
    context: int
    table: Tensor  # the embeddings, [vocabulary, width]

    def new_cache(self, seats: int) -> Cache: ...
    def embed(self, ids: Tensor) -> Tensor: ...
    def __call__(self, batch: Batch, cache: Any) -> Tensor: ...
    def logits(self, x: Tensor) -> Tensor: ...


class Session:
    """A session belongs to the caller who asked for it, until it is closed. `batch` is the number of seats."""

    def __init__(self, model: Model, decoder: AnyDecoder, batch: int, choose: Choose) -> None:
        self.decoder, self.batch, self.choose = decoder, batch, choose
        self.cache, self.device = decoder.new_cache(batch), model.weights.device
        self.lengths: dict[int, int] = {}  # for each seat that is taken, how many tokens it has in the cache
        self.tokens = torch.zeros(batch, 1, dtype=torch.int64, device=self.device)  # the tokens chosen last
        self.logits = torch.empty(0)  # [batch, vocabulary]: the logits that `tokens` were chosen from
        self.graphed = model.eager_because is None  # true if nothing keeps the model out of a CUDA graph
        self.closed = False
        self.on_close: Callable[[Any], None] = lambda successor: None  # is given a copy that another caller may use

        # A step must need no data from the host. So the device holds each seat's length, and a 1 if the seat is taken.
        self._on_device = torch.zeros(2, batch, dtype=torch.int64, device=self.device)
        self.positions, self._seated = self._on_device[:, :, None]  # two views of that tensor
        self._lengths_on_device: dict[int, int] | None = {}
        self._replay_step: Replay[Tensor] = Replay(model)
        self._replay_prompts: Replays[Tensor] = Replays(model)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def longest(self) -> int:
        return max(self.lengths.values(), default=0)

    def admit(self) -> int:
        """Give a new, empty sequence the first free seat."""
        self._check_open()
        seat = next((seat for seat in range(self.batch) if seat not in self.lengths), None)
        if seat is None:
            raise UsageError(f"all {self.batch} seats of the session are taken; release one first")
        self.lengths[seat] = 0
        return seat

    def extend(self, ids: Mapping[int, Sequence[int]]) -> None:
        """Read more tokens of some sequences, given by seat, and choose the next token of each of them."""
        self.extend_embedded(*self._embedded(ids))

    def extend_embedded(self, x: Tensor, counts: Mapping[int, int]) -> None:
        """Like `extend`, for x [tokens, width], which holds `counts[seat]` embedded tokens for each seat in turn."""
        every_seat = list(counts) == list(range(self.batch))
        all_empty = self.longest == 0
        self._grow(counts)  # from here on, the lengths include the new tokens
        self._update_device()
        if self.graphed and every_seat and all_empty and self.batch * padded_length(self.longest) <= GRAPH_TOKENS:
            # The padding comes last, so no real token attends to it. Later steps overwrite the padding in the cache.
            padded = x.new_zeros(self.batch, padded_length(self.longest), x.shape[1])
            for row, prompt in zip(padded, x.split(list(counts.values())), strict=True):
                row[: len(prompt)] = prompt
            self.logits = self._replay_prompts(self._read_padded, padded)
            return
        seats, ends = torch.tensor([list(counts), list(accumulate(counts.values()))], device=self.device)
        hidden = self.decoder(self._batch(x, counts), self.cache)
        logits = self.decoder.logits(hidden[ends - 1])
        self.tokens[seats] = self.choose(logits, self.positions[seats])[:, None]
        if not every_seat:
            others = self.logits if len(self.logits) else logits.new_zeros(self.batch, logits.shape[1])
            logits = others.index_copy(0, seats, logits)
        self.logits = logits

    def score(self, ids: Mapping[int, Sequence[int]]) -> Tensor:
        """Read more tokens as `extend` does, and return the logits after each of them, [tokens, vocabulary].

        No next token is chosen. So continue with `extend`, or pass tokens to `step`.
        """
        x, counts = self._embedded(ids)
        self._grow(counts)
        return self.decoder.logits(self.decoder(self._batch(x, counts), self.cache))

    def step(self, tokens: Tensor | None = None) -> None:
        """Read one token for every seat, and choose the next. By default, read the tokens that were chosen last."""
        longer = {seat: length + 1 for seat, length in self.lengths.items()}
        self._make_room(longer)
        self._update_device()
        if tokens is not None:
            self.tokens.copy_(tokens.view(-1, 1), non_blocking=True)
        self._lengths_on_device = None  # unknown, if a kernel raises in the middle of the step
        self.logits = self._replay_step(self._step)
        self.lengths, self._lengths_on_device = longer, longer.copy()

    def rewind(self, seat: int, tokens: int) -> None:
        """Forget a sequence's last tokens.

        No next token is chosen, so continue with `extend` or pass tokens to `step`.
        """
        self._check_seat(seat)
        if not 0 <= tokens <= self.lengths[seat]:
            raise UsageError(f"seat {seat} has {self.lengths[seat]} tokens, so it cannot be rewound by {tokens}")
        self.lengths[seat] -= tokens

    def release(self, seat: int) -> None:
        """End a sequence, and free its seat. The seat's row in a step's results is then meaningless.

        The cache takes back the sequence's pages when the session next asks it for room.
        """
        self._check_seat(seat)
        del self.lengths[seat]

    def restart(self) -> None:
        """Put a new, empty sequence in every seat."""
        self.lengths = dict.fromkeys(range(self.batch), 0)

    def close(self) -> None:
        """End every sequence. The model may now give this cache and these graphs to its next caller."""
        if not self.closed:
            successor = copy(self)  # a separate object, so that this caller's session stays closed
            successor.lengths, self.lengths, self.closed = {}, {}, True
            self.on_close(successor)

    def stream(
        self, limit: int, stops: Collection[int] = (), watch: "Watch | None" = None, refuse_nan: bool = False
    ) -> Iterator[dict[int, int]]:
        """Yield each step's tokens by seat, until all sequences stop, or `limit` or the end of the context is reached.

        The stream starts with the tokens that were chosen last. Its final tokens have not been through the decoder,
        so call `step` before you start another stream. A sequence that stops is released. `watch` is called with the
        session and the step's number, before that step's tokens and logits are overwritten. With `refuse_nan`, logits
        that are NaN raise an error; that test adds one reduction and one copy to each step.
        """
        self._check_open()
        steps = min(limit, self.decoder.context - self.longest)
        for number in range(steps):
            if watch:
                watch(self, number)
            is_last = number == steps - 1
            # One NaN makes the maximum NaN. The host tests each maximum, because every launch here slows a small model.
            wait = fetch(self.tokens[:, 0], self.logits.amax(dim=1)) if refuse_nan else fetch(self.tokens[:, 0])
            # Under graphs, queue the next step before waiting for this one, so the GPU never waits for Python.
            if self.graphed and not is_last:
                self.step()
            tokens, *maxima = wait()
            if refuse_nan and not all(isfinite(maxima[0][seat]) for seat in self.lengths):
                raise UserError(NAN_LOGITS.format(number + 1))
            for seat in [seat for seat in self.lengths if tokens[seat] in stops]:
                self.release(seat)
            if not self.lengths:
                return
            before = self.lengths.copy()
            yield {seat: tokens[seat] for seat in self.lengths}
            if any(before.get(seat) != length for seat, length in self.lengths.items()):
                raise UsageError("during a stream, a sequence may only be released; to do more, call `step` yourself")
            if not self.lengths:
                return
            if not (self.graphed or is_last):
                self.step()

    def collect(self, steps: Iterator[dict[int, int]]) -> list[list[int]]:
        """A stream's tokens, as one list for each seat."""
        sequences: list[list[int]] = [[] for _ in range(self.batch)]
        for step in steps:
            for seat, token in step.items():
                sequences[seat].append(token)
        return sequences

    def check_tokens(self, ids: Sequence[int]) -> None:
        if not len(ids):
            raise UserError("a prompt is empty, so there is nothing to continue")
        vocabulary = len(self.decoder.table)
        with suppress(OverflowError):  # an unsigned array refuses negative ids, and is quicker than `min` and `max`
            if np.asarray(array("Q", ids)).max() < vocabulary:
                return
        raise UserError(f"a prompt has a token outside the model's vocabulary of {vocabulary}")

    def _check_open(self) -> None:
        if self.closed:
            raise UsageError("the session is closed; ask the model for a new one")

    def _check_seat(self, seat: int) -> None:
        self._check_open()
        if seat not in self.lengths:
            raise UsageError(f"there is no sequence in seat {seat}; `admit` gives a seat")

    def _embedded(self, ids: Mapping[int, Sequence[int]]) -> tuple[Tensor, dict[int, int]]:
        for each in ids.values() or [[]]:
            self.check_tokens(each)
        packed = list(chain(*ids.values()))
        counts = {seat: len(each) for seat, each in ids.items()}
        return self.decoder.embed(integers(packed).to(self.device, torch.int64)), counts

    def _grow(self, counts: Mapping[int, int]) -> None:
        """Lengthen these sequences. If there is no room, nothing changes."""
        for seat in counts:
            self._check_seat(seat)
        longer = self.lengths | {seat: self.lengths[seat] + count for seat, count in counts.items()}
        self._make_room(longer)
        self.lengths = longer

    def _make_room(self, lengths: Mapping[int, int]) -> None:
        self._check_open()
        if (longest := max(lengths.values(), default=0)) > (context := self.decoder.context):
            raise UserError(f"a sequence of {longest} tokens does not fit the model's context of {context}")
        room = GRAPH_CAPACITY if self.batch <= FEW_SEATS else MANY_SEATS_CAPACITY
        tensors_moved = self.cache.fit(lengths, least=min(room, context) if self.graphed else 0)
        if tensors_moved:
            self._forget_graphs()

    def _forget_graphs(self) -> None:
        self._replay_step.forget()
        self._replay_prompts.forget()

    def _update_device(self) -> None:
        self.cache.send_table()
        if self.lengths != self._lengths_on_device:
            seats = range(self.batch)
            lengths, seated = [self.lengths.get(s, 0) for s in seats], [int(s in self.lengths) for s in seats]
            send(torch.tensor([lengths, seated]), self._on_device)
            self._lengths_on_device = self.lengths.copy()

    def _step(self) -> Tensor:
        batch = Batch(self.decoder.embed(self.tokens[:, 0]), self.positions[:, 0], self.cache.block_table)
        hidden = self.decoder(batch, self.cache)
        self.positions += self._seated
        return self._choose_after(hidden)

    def _chunks(self, counts: Mapping[int, int]) -> list[Chunk]:
        return [Chunk(count, self.lengths[seat], self.cache.owned[seat]) for seat, count in counts.items()]

    def _batch(self, x: Tensor, counts: Mapping[int, int]) -> Batch:
        chunks = self._chunks(counts)
        if all(chunk.new == chunk.length == chunks[0].new for chunk in chunks):
            return Batch.whole_prompts(x, self.cache.block_table[list(counts)])
        return Batch.packed(x, Packing(*(each.to(self.device) for each in Packing.of(chunks))))

    def _read_padded(self, padded: Tensor) -> Tensor:
        hidden = self.decoder(Batch.whole_prompts(padded.flatten(0, 1), self.cache.block_table), self.cache)
        seats = torch.arange(self.batch, device=self.device)
        return self._choose_after(hidden.view_as(padded)[seats, self.positions[:, 0] - 1])

    def _choose_after(self, hidden: Tensor) -> Tensor:
        logits = self.decoder.logits(hidden)
        self.tokens.copy_(self.choose(logits, self.positions)[:, None])
        return logits


Watch = Callable[[Session, int], None]
S = TypeVar("S", bound=Session)


class SpareSession(Generic[S]):
    """A model keeps the session that was closed last, because recording its graphs again would be slow."""

    def __init__(self) -> None:
        self.spare: dict[Hashable, S] = {}

    def take(self, kind: Hashable, make: Callable[[], S]) -> S:
        """Return the spare session if it is of this kind (the same seats and sampling), or else a new session.

        No other caller gets that session until it is closed.
        """
        session = self.spare.pop(kind, None)
        self.spare.clear()  # free an old cache before making a new one
        session = session or make()
        session.on_close = partial(self._keep, kind)
        return session

    def _keep(self, kind: Hashable, session: S) -> None:
        self.spare = {kind: session}
