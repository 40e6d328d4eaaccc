"""A session for serving. Its sequences may share pages, and a pass may leave some of them out.

A CUDA graph has fixed shapes. So under graphs a pass is padded to one of a few sizes. The padding uses page 0 of the
cache, which belongs to no sequence.
"""

from collections.abc import Callable, Mapping, Sequence
from itertools import accumulate, chain, islice

import numpy as np
import torch
from torch import Tensor

from hw_llm_decode.batch import Batch, Chunk, Packing, integers
from hw_llm_decode.cache import PagedCache
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.graphs import Replays, padded_length, power_of_two
from hw_llm_decode.pages import PAGE_SIZE, pages_for
from hw_llm_decode.sampling import Sampling
from hw_llm_decode.session import GRAPH_TOKENS, Session, refusing_nan
from hw_llm_decode.transfers import fetch

Chosen = Callable[[], dict[int, list[int]]]  # waits for a pass to end, and gives its tokens by seat
CHOSEN_LAST = -1  # in place of a token: the seat's latest token, which the host may not have seen yet
NO_SEAT = -1
ROW_STEP = 16  # a large decode step is padded to a multiple of this many rows
GRAPH_PAGES = 1024  # a pass that attends to more pages is long enough without a graph


class ServingSession(Session):
    """`read`, `verify` and `decode` queue a pass, and do not wait for it. Logits that are NaN give NO_TOKEN."""

    cache: PagedCache

    def __init__(self, model: LanguageModel, seats: int, sampling: Sampling) -> None:
        decoder = model.decoder
        choose = sampling.chooser(decoder.ops, decoder.context, model.weights.device)
        super().__init__(model, decoder, seats, lambda logits, lengths: refusing_nan(choose(logits, lengths), logits))
        self.replay: Replays[Tensor] = Replays(model)
        self._latest = torch.zeros(seats + 1, dtype=torch.int64, device=self.device)  # the last entry is NO_SEAT's
        # Where `packed_attention` runs as its parts, it reads the lengths on the host, so no graph can hold it.
        self.pads_chunks = self.graphed and not any(ops.is_unfused("packed_attention") for ops in model.scopes)

    def admit_after(self, prefix: Sequence[int]) -> int:
        """Give a seat to a sequence whose first tokens are already in these full pages."""
        seat = self.admit()
        self.cache.share(seat, prefix)
        self.lengths[seat] = len(prefix) * PAGE_SIZE
        return seat

    def release(self, seat: int) -> None:
        super().release(seat)
        self.cache.trim(seat, 0)  # at once, so that a scheduler can count the pages

    def rewind(self, seat: int, tokens: int) -> None:
        super().rewind(seat, tokens)
        self.cache.trim(seat, self.lengths[seat])

    def read(self, ids: Mapping[int, Sequence[int]]) -> Chosen:
        """Read packed chunks, and choose the token after each chunk."""
        return self._read(ids, dict.fromkeys(ids, 1))

    def verify(self, ids: Mapping[int, Sequence[int]]) -> Chosen:
        """Read packed chunks, and choose the token after every token."""
        return self._read(ids, {seat: len(each) for seat, each in ids.items()})

    def decode(self, tokens: Mapping[int, int]) -> Chosen:
        """Read one token for each of these seats, with the ops of a decode step, and choose the next."""
        # The longest sequences go first, so that attention's short programs fill the gaps at the end of its kernel.
        seats = sorted(tokens, key=lambda seat: -self.lengths[seat])
        positions, counts = [self.lengths[seat] for seat in seats], dict.fromkeys(seats, 1)
        self._grow(counts)
        rows = len(seats)
        if self.graphed:
            rows = min(power_of_two(rows), rows + -rows % ROW_STEP, self.batch)
        inputs = np.repeat([[NO_SEAT], [0], [0]], rows, axis=1)
        inputs[:, : len(seats)] = seats, [tokens[seat] for seat in seats], positions
        return by_seat(self.replay(self._decode_pass, torch.from_numpy(inputs)), counts)

    def _read(self, ids: Mapping[int, Sequence[int]], choices: Mapping[int, int]) -> Chosen:
        """Choose a token after each of the last `choices[seat]` tokens of each chunk."""
        counts = {seat: len(each) for seat, each in ids.items()}
        self._grow(counts)
        tokens, chunks, ends = list(chain(*ids.values())), self._chunks(counts), accumulate(counts.values())
        wanted = [
            (index, seat) for seat, end in zip(ids, ends, strict=True) for index in range(end - choices[seat], end)
        ]
        if not self.pads_chunks or len(tokens) > GRAPH_TOKENS or sum(len(c.pages) for c in chunks) > GRAPH_PAGES:
            inputs = integers(tokens), integers(wanted), *Packing.of(chunks)
            return by_seat(self._read_pass(*(x.to(self.device) for x in inputs)), choices)

        length, rows = padded_length(len(tokens)), max(8, power_of_two(len(wanted) + 1))
        extra = length - len(tokens)  # these tokens are one more sequence
        chunks += [Chunk(extra, extra, [0] * pages_for(extra)), *[Chunk(0, 0, [])] * (rows - len(chunks) - 1)]
        wanted += [(0, NO_SEAT)] * (rows - len(wanted))
        packing = Packing.of(chunks, max(self.cache.block_table.shape[1], pages_for(length)), padded=True)
        inputs = integers(tokens + [0] * extra), integers(wanted), *packing
        return by_seat(self.replay(self._read_pass, *inputs), choices)

    def _read_pass(self, ids: Tensor, wanted: Tensor, *packing: Tensor) -> Tensor:
        batch, (index, seats) = Batch.packed(self.decoder.embed(ids.long()), Packing(*packing)), wanted.long().T
        return self._choose(self.decoder(batch, self.cache)[index], batch.positions[index], seats)

    def _decode_pass(self, inputs: Tensor) -> Tensor:
        seats, ids, positions = inputs
        ids = ids.where(ids != CHOSEN_LAST, self._latest[seats]).clamp(min=0)  # NO_TOKEN has no embedding
        block_table = self.cache.block_table[seats] * (seats != NO_SEAT)[:, None]
        hidden = self.decoder(Batch(self.decoder.embed(ids), positions, block_table), self.cache)
        return self._choose(hidden, positions, seats)

    def _choose(self, hidden: Tensor, positions: Tensor, seats: Tensor) -> Tensor:
        self._latest[seats] = chosen = self.choose(self.decoder.logits(hidden), positions[:, None] + 1)
        return chosen

    def _forget_graphs(self) -> None:
        super()._forget_graphs()
        self.replay.forget()


def by_seat(chosen: Tensor, counts: Mapping[int, int]) -> Chosen:
    wait = fetch(chosen)

    def tokens_by_seat() -> dict[int, list[int]]:
        tokens = iter(wait())
        return {seat: list(islice(tokens, count)) for seat, count in counts.items()}

    return tokens_by_seat
