"""Who gets a seat, who is put back, and which prompts are read next.

Requests are served in the order of their arrival. The oldest request is never put back for another, so it finishes,
and no request waits for ever.
"""

from collections import deque

from hw_llm_decode.pages import PAGE_SIZE, pages_for
from hw_llm_decode.serving.request import Request
from hw_llm_decode.serving.session import ServingSession


class Scheduler:
    def __init__(self, session: ServingSession, most_pages: int, chunk: int, reuse: bool) -> None:
        self.session, self.pool = session, session.cache.pool
        self.most_pages, self.chunk, self.reuse = most_pages, chunk, reuse
        self.waiting = deque[Request]()
        self.running: dict[int, Request] = {}  # by seat, oldest first

    def unread(self, seat: int) -> list[int]:
        """The tokens of a running request that are not in the cache yet."""
        return self.running[seat].tokens[self.session.lengths[seat] :]

    def spare_pages(self) -> int:
        """The pages that will be left when every running request has read all its tokens. This may be negative."""
        owned = self.session.cache.owned
        promised = sum(pages_for(request.length) - len(owned[seat]) for seat, request in self.running.items())
        return self.most_pages - len(self.pool.users) - promised

    def make_room(self) -> None:
        """Put the youngest requests back until the others fit. They keep their tokens, and read them again later."""
        while self.spare_pages() < 0:
            youngest = next(reversed(self.running.values()))
            self.remove(youngest)
            self.waiting.appendleft(youngest)

    def next_chunks(self) -> dict[int, list[int]]:
        """At most `chunk` tokens of prompts, by seat. So a long prompt hardly delays the other requests."""
        chunks, room = dict[int, list[int]](), self.chunk
        reading = [seat for seat in self.running if not self.is_decoding(seat)]
        while room and (seat := reading.pop(0) if reading else self._admit(chunks)) is not None:
            chunks[seat] = self.unread(seat)[:room]
            room -= len(chunks[seat])
        return chunks

    def is_decoding(self, seat: int) -> bool:
        request = self.running[seat]
        return request.prompt_length <= self.session.lengths[seat] == request.length - 1

    def offer_pages(self, seat: int) -> None:
        """Let later requests share the pages that this seat has filled."""
        request, full = self.running[seat], self.session.lengths[seat] // PAGE_SIZE
        while self.reuse and request.offered < full and request.offered < len(request.keys):
            self.pool.remember(request.keys[request.offered], self.session.cache.owned[seat][request.offered])
            request.offered += 1

    def remove(self, request: Request) -> None:
        if self.running.get(request.seat) is request:
            self.session.release(request.seat)
            del self.running[request.seat]
        else:
            self.waiting.remove(request)

    def _admit(self, chunks: dict[int, list[int]]) -> int | None:
        """Give a seat to the first waiting request, if there are a seat and enough pages for it."""
        if not self.waiting or len(self.running) == self.session.batch:
            return None
        request = self.waiting[0]
        prefix = self.pool.prefix(request.keys)
        if pages_for(len(request.tokens)) - sum(page in self.pool.users for page in prefix) > self.spare_pages():
            return None
        # If this very pass fills the request's next page for someone else, it is cheaper to wait and share that page.
        next_keys = request.keys[len(prefix) :][:1] if self.reuse else []
        if any(key in self.running[seat].keys for key in next_keys for seat in chunks):
            return None

        request.seat = self.session.admit_after(prefix)
        self.running[request.seat], request.offered = self.waiting.popleft(), len(prefix)
        if request.cached_tokens is None:
            request.cached_tokens = len(prefix) * PAGE_SIZE
        return request.seat
