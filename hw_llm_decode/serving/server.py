"""Continuous batching: a request takes a seat as soon as one is free, and leaves as soon as it has finished.

>>> server = Server(load_language_model("smollm2"))
>>> first, second = server.add("Name a colour."), server.add("Name a river.")
>>> print("".join(server.stream(first)))   # the second request runs meanwhile
>>> server.cancel(second)
"""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice
from typing import Literal

from hw_kernels.errors import UsageError, UserError
from hw_llm_decode.config import DecoderConfig
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.graphs import power_of_two
from hw_llm_decode.loading import free_memory
from hw_llm_decode.pages import PAGE_SIZE, PagePool, pages_for
from hw_llm_decode.sampling import GREEDY, Sampling
from hw_llm_decode.serving.drafts import Drafter, Lookup, SmallerModel, accepted
from hw_llm_decode.serving.policies import Policies, whose_policies
from hw_llm_decode.serving.request import Finish, Request
from hw_llm_decode.serving.scheduler import Scheduler
from hw_llm_decode.serving.session import CHOSEN_LAST, NO_TOKEN, Chosen, ServingSession
from hw_llm_decode.serving.step import Step
from hw_llm_decode.session import GRAPH_TOKENS, NAN_LOGITS
from hw_llm_decode.weights import Format

SHARE_OF_MEMORY = 0.4  # for the cache; while the cache grows, the old copy and the new copy both exist
LEAST_PAGES = 64  # the cache keeps this many pages, so that a prefix outlives the request that brought it
ROWS_PER_EXPERT = 512  # with fewer rows than this, reading an expert's weights is a large part of its time


def gpu_chunk(config: DecoderConfig) -> int:
    """A longer chunk delays the other requests' tokens more. So it is only as long as the experts need it to be."""
    needed = ROWS_PER_EXPERT * config.experts.routed // config.experts.routing.top_k if config.experts else 0
    return min(max(2048, power_of_two(needed)), GRAPH_TOKENS)


class Server:
    """`chunk` is the most prompt tokens in one pass. With `reuse`, requests share the pages of a common prefix.

    By default, the model's plan says whose `policies` run, and `notes` tells that to the user.
    """

    def __init__(
        self,
        model: LanguageModel,
        max_batch: int | None = None,
        sampling: Sampling = GREEDY,
        speculate: Literal["lookup"] | LanguageModel | None = None,
        chunk: int | None = None,
        reuse: bool = True,
        policies: Policies | None = None,
    ) -> None:
        on_gpu, variant = model.weights.device.type == "cuda", model.decoder.variant
        seats = (256 if on_gpu else 16) if max_batch is None else max_batch
        chunk = (gpu_chunk(model.decoder.config) if on_gpu else 512) if chunk is None else chunk
        if min(seats, chunk) < 1:
            raise UsageError("a server needs a batch of at least one request, and a chunk of at least one token")
        if speculate and variant.sparse:
            raise UsageError("--speculate cannot go with --sparse, because a draft would be read as a sparse prompt")

        self.model, self.session = model, ServingSession(model, seats, sampling)
        self.policies, cache = policies or Policies.of(model.plan), self.session.cache
        cache.pool = PagePool(self.policies)
        page_bytes, memory = cache.pages[:, 0].nbytes, free_memory(model.weights.device)
        self.most_pages = cache.most_pages = variant.cache_pages or int(SHARE_OF_MEMORY * memory / page_bytes)
        cache.least_pages = LEAST_PAGES
        self.scheduler = Scheduler(self.session, self.most_pages, chunk, reuse)
        self.drafter: Drafter | None = Lookup() if speculate == "lookup" else None
        if isinstance(speculate, LanguageModel):
            self.drafter = SmallerModel(speculate, model, self.scheduler, sampling)
        unused = [name for name, needed in (("prefix_table", reuse), ("accept_draft", speculate)) if not needed]
        self.notes = [] if policies else list(whose_policies(model.plan, unused))
        self.passes = 0  # of the model, not counting a smaller model's
        self.runs_ahead = self.session.graphed and not self.drafter  # a draft needs the latest token on the host
        # A decode step joins the prompts' pass, unless it has drafts, would be cast to fp8, or would lose its graph.
        loses_graph = self.session.graphed and not self.session.pads_chunks
        self.joins_passes = not (self.drafter or model.weights.format is Format.FP8 or loses_graph)
        self._queued = deque[tuple[Chosen, dict[Request, list[int]]]]()  # passes whose tokens have not been taken

    @property
    def is_busy(self) -> bool:
        return bool(self.scheduler.waiting or self.scheduler.running)

    def add(self, prompt: str | Sequence[int], max_new_tokens: int = 128, raw: bool = False) -> Request:
        """Queue a text, or token ids. A request that can never run raises an error, and does not affect the others."""
        tokens = self.model.prompt_ids(prompt, raw) if isinstance(prompt, str) else list(prompt)
        self.model.check_room(len(tokens))
        self.session.check_tokens(tokens)
        if max_new_tokens < 1:
            raise UserError(f"max_new_tokens must be at least 1, not {max_new_tokens}")
        if problem := self._too_many_pages(len(tokens)):
            raise UserError(problem)
        request = Request(tokens, len(tokens), min(len(tokens) + max_new_tokens, self.model.decoder.context))
        self.scheduler.waiting.append(request)
        return request

    def cancel(self, request: Request) -> None:
        if not request.finish:
            self._finish(request, "cancelled")

    def step(self) -> list[Request]:
        """Read the next chunks of prompts, and decode. Returns the requests that gained a token or finished.

        If the server `runs_ahead`, it queues this step's passes, and then takes the tokens of the previous step. The
        GPU is then busy while Python works. The price is one wasted token for a request that has just stopped.
        """
        step, changed = Step(self.scheduler), list[Request]()
        if step.spare_pages < 0:  # a request must have all its tokens before it is put back
            changed += self._take_tokens(len(self._queued))
            step = Step(self.scheduler)
        self.policies.schedule(step)
        (chunks, decoding), earlier = step.outcome(), len(self._queued)
        if chunks and self.joins_passes:
            self._read_prompts(chunks, decoding)
        else:
            self._read_prompts(chunks, [])
            self._decode(decoding)
        changed += self._take_tokens(earlier if self.runs_ahead else len(self._queued))
        return list(dict.fromkeys(changed))

    def stream(self, request: Request) -> Iterator[str]:
        """Run the server, and yield this request's answer, with one piece of text for each token."""
        return self.model.pieces_of(self._tokens_of(request))

    def _tokens_of(self, request: Request) -> Iterator[int]:
        for index in range(request.prompt_length, request.most_tokens):
            while index == len(request.tokens) and not request.finish:
                self.step()
            if index == len(request.tokens):
                break
            yield request.tokens[index]
        if request.error:
            raise UserError(request.error)

    def _read_prompts(self, chunks: dict[int, list[int]], decoding: list[int]) -> None:
        if not chunks:
            return
        self._expect_pages()
        running, lengths = self.scheduler.running, self.session.lengths
        ending = [seat for seat, chunk in chunks.items() if lengths[seat] + len(chunk) == running[seat].length]
        chosen = self.session.read(chunks, ending, self._last_tokens(decoding))
        self._queue(chosen, [*chunks, *decoding], {seat: [] for seat in ending + decoding})

    def _decode(self, seats: list[int]) -> None:
        if not seats:
            return
        drafts, last = self._drafts(seats), self._last_tokens(seats)
        if any(drafts.values()):
            self._queue(self.session.verify({seat: [last[seat], *drafts[seat]] for seat in seats}), seats, drafts)
        else:
            self._queue(self.session.decode(last), seats, drafts)

    def _last_tokens(self, seats: list[int]) -> dict[int, int]:
        running = self.scheduler.running
        return {seat: CHOSEN_LAST if running[seat].awaited else running[seat].tokens[-1] for seat in seats}

    def _queue(self, chosen: Chosen, seats: Iterable[int], drafts: dict[int, list[int]]) -> None:
        """Note a pass that reads these seats. `drafts` has an entry for each seat that will gain a token."""
        self.passes += 1
        for seat in seats:
            self.scheduler.offer_pages(seat)
            self.scheduler.running[seat].awaited += seat in drafts
        self._queued.append((chosen, {self.scheduler.running[seat]: draft for seat, draft in drafts.items()}))

    def _take_tokens(self, passes: int) -> Iterator[Request]:
        """Wait for the oldest passes, and give their tokens to the requests."""
        for wait, drafts in [self._queued.popleft() for _ in range(passes)]:
            chosen = wait()
            for request, draft in drafts.items():
                request.awaited -= 1
                if request.finish:
                    continue
                tokens = chosen[request.seat]
                if draft:
                    tokens = accepted(draft, tokens, self.policies)
                    self.session.rewind(request.seat, len(draft) + 1 - len(tokens))
                yield self._append(request, tokens)

    def _expect_pages(self) -> None:
        """When the cache grows, every graph must be recorded again. So let it grow at once for all the answers."""
        if self.session.graphed:
            requests = islice(chain(self.scheduler.running.values(), self.scheduler.waiting), self.session.batch)
            self.session.cache.least_pages = max(LEAST_PAGES, sum(pages_for(each.most_tokens) for each in requests))

    def _drafts(self, seats: list[int]) -> dict[int, list[int]]:
        """A draft never takes a page that a request needs, and never runs past the request's limit."""
        if self.drafter is None:
            return {seat: [] for seat in seats}
        most, spare = {}, max(self.scheduler.spare_pages(), 0)
        for request in (self.scheduler.running[seat] for seat in seats):
            length = len(request.tokens)
            room = (pages_for(length) + spare) * PAGE_SIZE - length
            most[request] = min(self.drafter.length, request.most_tokens - length - 1, room)
            spare -= pages_for(length + most[request]) - pages_for(length)
        drafts = self.drafter.propose(most)
        return {seat: drafts.get(self.scheduler.running[seat], []) for seat in seats}

    def _append(self, request: Request, tokens: list[int]) -> Request:
        end = next((token for token in tokens if token == NO_TOKEN or token in self.model.stops), None)
        request.tokens += tokens if end is None else tokens[: tokens.index(end)]
        if end == NO_TOKEN:
            return self._finish(request, "error", NAN_LOGITS.format(len(request.token_ids) + 1))
        if end is not None:
            return self._finish(request, "stop")
        if len(request.tokens) == request.most_tokens:
            return self._finish(request, "length")
        if problem := self._too_many_pages(len(request.tokens)):
            return self._finish(request, "error", problem)
        return request

    def _finish(self, request: Request, finish: Finish, error: str | None = None) -> Request:
        self.scheduler.remove(request)
        request.finish, request.error = finish, error
        return request

    def _too_many_pages(self, tokens: int) -> str | None:
        if (needed := pages_for(tokens)) <= self.most_pages:
            return None
        limit = "--cache-pages allows" if self.model.decoder.variant.cache_pages else "the memory has room for"
        return (
            f"the cache has run out of pages: this request alone needs {needed}, of {PAGE_SIZE} tokens each, "
            f"and {limit} {self.most_pages}"
        )
