"""A session for serving. Its sequences may share pages, and a decode step may leave some of them out."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import partial
from itertools import accumulate

import torch
from torch import Tensor

from hw_llm_decode.batch import Batch
from hw_llm_decode.cache import PagedCache, write_from_host
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.graphs import Replay
from hw_llm_decode.pages import PAGE_SIZE
from hw_llm_decode.sampling import Sampling
from hw_llm_decode.session import Session, refusing_nan


class ServingSession(Session):
    """`read`, `verify` and `decode` return the tokens that they choose. Logits that are NaN give NO_TOKEN."""

    cache: PagedCache

    def __init__(self, model: LanguageModel, seats: int, sampling: Sampling) -> None:
        decoder = model.decoder
        choose = sampling.chooser(decoder.ops.argmax, decoder.context, model.weights.device)
        super().__init__(model, decoder, seats, lambda logits, lengths: refusing_nan(choose(logits, lengths), logits))
        self._inputs = torch.zeros(4, seats, dtype=torch.int64, device=self.device)
        self._replays = defaultdict[int, Replay[Tensor]](partial(Replay, model))  # by the number of rows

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

    def read(self, ids: Mapping[int, Sequence[int]]) -> dict[int, int]:
        """Read packed chunks, and choose the token after each chunk."""
        self.extend(ids)
        chosen = self.tokens[:, 0].tolist()
        return {seat: chosen[seat] for seat in ids}

    def verify(self, ids: Mapping[int, Sequence[int]]) -> dict[int, list[int]]:
        """Read packed chunks, and choose the token after every token."""
        lengths = [[self.lengths[seat] + count] for seat in ids for count in range(1, len(ids[seat]) + 1)]
        chosen = self.choose(self.score(ids), torch.tensor(lengths, device=self.device)).tolist()
        ends = accumulate(map(len, ids.values()))
        return {seat: chosen[end - len(ids[seat]) : end] for seat, end in zip(ids, ends, strict=True)}

    def decode(self, tokens: Mapping[int, int]) -> dict[int, int]:
        """Read one token for each of these seats, with the ops of a decode step, and choose the next."""
        positions = self._grow(dict.fromkeys(tokens, 1))
        # A graph has a fixed number of rows. With one graph for each power of two, under half of the rows are padding.
        rows = min(1 << (len(tokens) - 1).bit_length(), self.batch) if self.graphed else len(tokens)
        padding = [0] * (self.batch - len(tokens))
        inputs = tokens.values(), [positions[seat] for seat in tokens], tokens.keys(), [1] * len(tokens)
        write_from_host(self._inputs, [[*each, *padding] for each in inputs])
        return dict(zip(tokens, self._replays[rows](partial(self._decode, rows)).tolist(), strict=False))

    def _decode(self, rows: int) -> Tensor:
        tokens, positions, seats, is_real = self._inputs[:, :rows]
        block_table = self.cache.block_table[seats] * is_real[:, None].int()  # padding gets page 0, which has no owner
        hidden = self.decoder(Batch(self.decoder.embed(tokens), positions, block_table), self.cache)
        return self.choose(self.decoder.logits(hidden), positions[:, None] + 1)

    def _forget_graphs(self) -> None:
        super()._forget_graphs()
        self._replays.clear()
