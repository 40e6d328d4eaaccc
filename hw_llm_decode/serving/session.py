"""A session for serving. Its sequences may share pages, and a pass may leave some of them out.

A CUDA graph has fixed shapes. So under graphs a pass is padded to one of a few sizes. The padding uses page 0 of the
cache, which belongs to no sequence.
"""

from collections.abc import Callable, Collection, Mapping, Sequence
from itertools import accumulate, chain

import numpy as np
import torch
from torch import Tensor

from hw_llm_decode.batch import Batch, Chunk, Packing, integers, joined
from hw_llm_decode.cache import PagedCache
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.graphs import Replays, padded_length, power_of_two
from hw_llm_decode.model import Decoder
from hw_llm_decode.pages import PAGE_SIZE, pages_for
from hw_llm_decode.sampling import Sampling
from hw_llm_decode.session import GRAPH_TOKENS, Session
from hw_llm_decode.transfers import fetch

Chosen = Callable[[], dict[int, list[int]]]  # waits for a pass to end, and gives its tokens by seat
CHOSEN_LAST = -1  # in place of a token: the seat's latest token, which the host may not have seen yet
NO_TOKEN = -(2**62)  # in place of a token whose logits are NaN or infinite
NO_SEAT = -1
ROW_STEP = 16  # a large decode step is padded to a multiple of this many rows
LEAST_JOINED_ROWS = 64  # a step that joins chunks has few sizes, because each pair of sizes needs its own graph
GRAPH_PAGES = 1024  # a pass that attends to more pages is long enough without a graph


class ServingSession(Session):
    """`read`, `verify` and `decode` queue a pass, and do not wait for it. Logits that are NaN give NO_TOKEN."""

    cache: PagedCache
    decoder: Decoder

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

    def read(self, ids: Mapping[int, Sequence[int]], ending: Collection[int], decoding: Mapping[int, int]) -> Chosen:
        """Read packed chunks, and choose the next token of the seats in `ending`. The same pass does a `decode`."""
        return self._read(ids, {seat: int(seat in ending) for seat in ids}, decoding)

    def verify(self, ids: Mapping[int, Sequence[int]]) -> Chosen:
        """Read packed chunks, and choose the token after every token."""
        return self._read(ids, {seat: len(each) for seat, each in ids.items()}, {})

    def decode(self, tokens: Mapping[int, int]) -> Chosen:
        """Read one token for each of these seats, with the ops of a decode step, and choose the next."""
        self._grow(dict.fromkeys(tokens, 1))
        rows = len(tokens)
        if self.graphed:
            rows = min(power_of_two(rows), rows + -rows % ROW_STEP, self.batch)
        step = self._prepare_step(tokens, rows)
        return by_seat(self.replay(self._decode_pass, torch.from_numpy(np.array(step))), step[0])

    def _read(
        self, ids: Mapping[int, Sequence[int]], choices: Mapping[int, int], decoding: Mapping[int, int]
    ) -> Chosen:
        """Choose a token after each of the last `choices[seat]` tokens of each chunk."""
        counts = {seat: len(each) for seat, each in ids.items()}
        self._grow(counts | dict.fromkeys(decoding, 1))
        tokens, chunks, ends = list(chain(*ids.values())), self._chunks(counts), accumulate(counts.values())
        wanted = [(row, seat) for seat, end in zip(ids, ends, strict=True) for row in range(end - choices[seat], end)]
        step_rows, columns = len(decoding), 0

        padded = self.pads_chunks and len(tokens) <= GRAPH_TOKENS and sum(len(c.pages) for c in chunks) <= GRAPH_PAGES
        if padded:
            pad(tokens, chunks, wanted)
            step_rows = min(max(LEAST_JOINED_ROWS, power_of_two(step_rows)), self.batch) if decoding else 0
            columns = pages_for(max(self.cache.capacity, len(tokens)))

        step = self._prepare_step(decoding, step_rows)
        wanted += enumerate(step[0], start=len(tokens))  # the step's rows come after the chunks' tokens
        rows, seats = [row for row, _ in wanted], [seat for _, seat in wanted]
        inputs = integers(tokens), integers([rows, seats]), integers(step), *Packing.of(chunks, columns, padded)
        if padded:
            return by_seat(self.replay(self._read_pass, *inputs), seats)
        return by_seat(self._read_pass(*(x.to(self.device) for x in inputs)), seats)

    def _prepare_step(self, tokens: Mapping[int, int], rows: int) -> list[list[int]]:
        """The seats, tokens and positions of a decode step, [3, rows]. The lengths already count these tokens."""
        if tokens:
            self.cache.send_table()
        # The longest sequences go first, so that attention's short programs fill the gaps at the end of its kernel.
        seats = sorted(tokens, key=lambda seat: -self.lengths[seat])
        ids, positions = [tokens[seat] for seat in seats], [self.lengths[seat] - 1 for seat in seats]
        extra = rows - len(seats)
        return [seats + [NO_SEAT] * extra, ids + [0] * extra, positions + [0] * extra]

    def _read_pass(self, ids: Tensor, wanted: Tensor, step: Tensor, *packing: Tensor) -> Tensor:
        batches, (rows, seats) = [Batch.packed(self.decoder.embed(ids.long()), Packing(*packing))], wanted.long()
        if step.numel():
            batches.append(self._step_batch(*step.long()))
        hidden = self.decoder.together(batches, self.cache, rows)
        if not len(rows):  # every chunk is in the middle of its prompt, so the pass only fills the cache
            return rows
        return self._choose(hidden, joined([batch.positions for batch in batches])[rows], seats)

    def _decode_pass(self, step: Tensor) -> Tensor:
        seats, ids, positions = step
        return self._choose(self.decoder(self._step_batch(seats, ids, positions), self.cache), positions, seats)

    def _step_batch(self, seats: Tensor, ids: Tensor, positions: Tensor) -> Batch:
        ids = ids.where(ids != CHOSEN_LAST, self._latest[seats]).clamp(min=0)  # NO_TOKEN has no embedding
        block_table = self.cache.block_table[seats] * (seats != NO_SEAT)[:, None]
        return Batch(self.decoder.embed(ids), positions, block_table)

    def _choose(self, hidden: Tensor, positions: Tensor, seats: Tensor) -> Tensor:
        self._latest[seats] = chosen = self.choose(self.decoder.logits(hidden), positions[:, None] + 1)
        return chosen

    def _forget_graphs(self) -> None:
        super()._forget_graphs()
        self.replay.forget()


def refusing_nan(tokens: Tensor, logits: Tensor) -> Tensor:
    """Put NO_TOKEN in the place of each token whose logits are NaN or infinite. One NaN makes the maximum NaN."""
    return tokens.long().where(logits.amax(dim=1).abs() < torch.inf, NO_TOKEN)


def pad(tokens: list[int], chunks: list[Chunk], wanted: list[tuple[int, int]]) -> None:
    """Lengthen each list to one of a few sizes. `wanted` holds a row and its seat for each token that is chosen."""
    extra = padded_length(len(tokens)) - len(tokens)  # these tokens are one more sequence
    size = max(8, power_of_two(max(len(chunks), len(wanted)) + 1))
    tokens += [0] * extra
    chunks += [Chunk(extra, extra, [0] * pages_for(extra)), *[Chunk(0, 0, [])] * (size - len(chunks) - 1)]
    if wanted:  # a repeated row chooses no new experts
        wanted += [(wanted[-1][0], NO_SEAT)] * (size - len(wanted))


def by_seat(chosen: Tensor, seats: Sequence[int]) -> Chosen:
    """`seats` says whose token each row of `chosen` is."""
    wait = fetch(chosen)

    def tokens_by_seat() -> dict[int, list[int]]:
        tokens: dict[int, list[int]] = {seat: [] for seat in seats}
        for seat, token in zip(seats, wait()[0], strict=True):
            tokens[seat].append(token)
        return tokens

    return tokens_by_seat
