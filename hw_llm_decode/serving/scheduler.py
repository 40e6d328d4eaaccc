"""The queue, the seats and their pages. This file keeps the books, and the policy `schedule` makes the decisions."""

from collections import deque
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from hw_llm_decode.pages import PAGE_SIZE, pages_for
from hw_llm_decode.serving.request import Request

if TYPE_CHECKING:  # the checker runs this file without PyTorch
    from hw_llm_decode.serving.session import ServingSession


class Scheduler:
    def __init__(self, session: "ServingSession", most_pages: int, chunk: int, reuse: bool) -> None:
        self.session, self.pool = session, session.cache.pool
        self.most_pages, self.chunk, self.reuse = most_pages, chunk, reuse
        self.waiting = deque[Request]()
        self.running: dict[int, Request] = {}  # by seat, oldest first
        self._last_prefix: tuple[list[int], list[Hashable]] = [], []  # the tokens and keys that were shared last

    def unread(self, request: Request) -> int:
        """How many tokens a running request must read in chunks. A decode step reads the last token of an answer."""
        cached = self.session.lengths[request.seat]
        return 0 if request.prompt_length <= cached == request.length - 1 else request.length - cached

    def next_tokens(self, request: Request, count: int) -> list[int]:
        cached = self.session.lengths[request.seat]
        return request.tokens[cached : cached + count]

    def spare_pages(self) -> int:
        """The pages that will be left when every running request has read all its tokens. This may be negative."""
        owned = self.session.cache.owned
        promised = sum(pages_for(request.length) - len(owned[seat]) for seat, request in self.running.items())
        return self.most_pages - len(self.pool.users) - promised

    def admit(self, request: Request, prefix: list[int]) -> None:
        self.waiting.remove(request)
        request.seat, request.offered = self.session.admit_after(prefix), len(prefix)
        self.running[request.seat] = request
        if prefix:
            self._last_prefix = request.tokens[: len(prefix) * PAGE_SIZE], request.keys[: len(prefix)]
        if request.cached_tokens is None:
            request.cached_tokens = len(prefix) * PAGE_SIZE

    def put_back(self, request: Request) -> None:
        self.remove(request)
        self.waiting.appendleft(request)

    def remove(self, request: Request) -> None:
        if self.running.get(request.seat) is request:
            self.session.release(request.seat)
            del self.running[request.seat]
        else:
            self.waiting.remove(request)

    def keys_of(self, request: Request) -> list[Hashable]:
        """A key for each full page. The last token does not count: it must be read, to get the logits after it."""
        keys, (last_tokens, last_keys) = request.keys, self._last_prefix
        # Many requests start with the same system prompt, and comparing its tokens is quicker than hashing them.
        if not keys and len(last_tokens) < len(request.tokens) and request.tokens[: len(last_tokens)] == last_tokens:
            keys += last_keys
        for start in range(len(keys) * PAGE_SIZE, len(request.tokens) - PAGE_SIZE, PAGE_SIZE):
            tokens = tuple(request.tokens[start : start + PAGE_SIZE])
            keys.append(self.pool.prefixes.key_after(keys[-1] if keys else None, tokens))
        return keys

    def prefix_of(self, request: Request) -> list[int]:
        return self.pool.prefix(self.keys_of(request)) if self.reuse else []

    def could_share_more(self, request: Request, prefix: list[int], others: Iterable[Request]) -> bool:
        """Whether one of the others has the page that comes after this request's cached prefix."""
        next_keys = self.keys_of(request)[len(prefix) :][:1] if self.reuse else []
        return any(key in self.keys_of(other) for key in next_keys for other in others)

    def offer_pages(self, seat: int) -> None:
        """Let later requests share the pages that this seat has filled."""
        request, full = self.running[seat], self.session.lengths[seat] // PAGE_SIZE
        while self.reuse and request.offered < full and request.offered < len(keys := self.keys_of(request)):
            self.pool.remember(keys[request.offered], self.session.cache.owned[seat][request.offered])
            request.offered += 1
