"""The cases of `schedule`. The server's own `Step` and `Scheduler` run, over a session that only counts tokens."""

from collections.abc import Hashable, Sequence
from functools import partial
from random import Random
from types import SimpleNamespace
from typing import Any, NamedTuple

from hw_course.teach.policies.trial import Case, Trial
from hw_llm_decode.pages import PAGE_SIZE, PagePool, pages_for
from hw_llm_decode.serving import basic
from hw_llm_decode.serving.policies import Policies
from hw_llm_decode.serving.request import Request
from hw_llm_decode.serving.scheduler import Scheduler
from hw_llm_decode.serving.step import Step

CACHED_TOKEN, CACHED_PAGE = 7, 1000


class Arrival(NamedTuple):
    prompt: int
    answer: int
    step: int = 1
    is_cached: bool = False  # its first page is in the cache already


class OneCachedPage(basic.PrefixTable):
    """With this table and the basic allocator, the cases are the same in a handout as in a clone."""

    def key_after(self, previous: Hashable, tokens: tuple[int, ...]) -> Hashable:
        return CACHED_TOKEN if previous is None and tokens[0] == CACHED_TOKEN else object()

    def lookup(self, keys: Sequence[Hashable]) -> list[int]:
        return [CACHED_PAGE] if CACHED_TOKEN in keys else []


class CountingSession:
    def __init__(self, seats: int, pages: int) -> None:
        self.pool = PagePool(Policies(basic.PageAllocator, OneCachedPage))
        self.pool.empty += range(1, pages + 1)
        self.pool.remember(CACHED_TOKEN, CACHED_PAGE)
        self.batch, self.lengths, self.owned = seats, dict[int, int](), dict[int, list[int]]()
        self.cache = SimpleNamespace(pool=self.pool, owned=self.owned)

    def admit_after(self, prefix: Sequence[int]) -> int:
        seat = min(set(range(self.batch)) - self.lengths.keys())
        self.lengths[seat], self.owned[seat] = len(prefix) * PAGE_SIZE, [self.pool.share(page) for page in prefix]
        return seat

    def grow(self, seat: int, tokens: int) -> None:
        self.lengths[seat] += tokens
        self.owned[seat] += [self.pool.take() for _ in range(pages_for(self.lengths[seat]) - len(self.owned[seat]))]

    def release(self, seat: int) -> None:
        del self.lengths[seat]
        self.pool.give_back(self.owned.pop(seat))
        self.pool.empty = [page for page in self.pool.empty if page != CACHED_PAGE]


class ExaminedStep(Step):
    """The server allows any order. The exercise also asks for the order of arrival, and for no wasted room."""

    def __init__(self, scheduler: Scheduler, trial: Trial, number: int, numbers: dict[Request, int]) -> None:
        super().__init__(scheduler)
        self._trial, self._numbers = trial, numbers
        running = (f"{self._name(each)} ({self.unread(each)} unread)" for each in self.running)
        waiting = (f"{self._name(each)} (pages_needed {self.pages_needed(each)})" for each in self.waiting)
        trial.log[:] = [
            f"step {number}: chunk {self.chunk}, free_seats {self.free_seats}, spare_pages {self.spare_pages}",
            f"running: {', '.join(running) or 'none'}",
            f"waiting: {', '.join(waiting) or 'none'}",
        ]

    def admit(self, request: Request) -> None:
        self._trial.log.append(f"admit({self._name(request)})")
        is_later = request in self.waiting[1:]
        super().admit(request)
        self._trial.require(not is_later, "a request was admitted before an older one", "queue jumped")

    def put_back(self, request: Request) -> None:
        self._trial.log.append(f"put_back({self._name(request)})")
        is_older = request in self.running[:-1]
        super().put_back(request)
        self._trial.require(not is_older, "a request was put back before a younger one", "oldest put back")

    def read(self, request: Request, count: int) -> None:
        self._trial.log.append(f"read({self._name(request)}, {count})")
        super().read(request, count)

    def outcome(self) -> tuple[dict[int, list[int]], list[int]]:
        outcome, require = super().outcome(), self._trial.require
        room = self.chunk - sum(self._counts.values())
        if unfinished := next(filter(self.unread, self.running), None):
            seen = f"{self._name(unfinished)} still has {self.unread(unfinished)} unread tokens"
            younger = self.running[self.running.index(unfinished) + 1 :]
            require(
                self._counts.keys().isdisjoint(younger), f"{seen}, but a younger one was read", "older prompt waits"
            )
            require(not room, f"{seen}, and the chunk has room for {room} more", "chunk not filled")
        if room and self.free_seats and self.waiting:
            fits = self.pages_needed(self.waiting[0]) <= self.spare_pages
            require(not fits, f"{self._name(self.waiting[0])} fits, but it was not admitted", "seat left empty")
        return outcome

    def _name(self, request: object) -> str:
        return f"request {self._numbers[request]}" if isinstance(request, Request) else repr(request)


def serve(arrivals: Sequence[Arrival], trial: Trial, seats: int = 4, pages: int = 20, chunk: int = 100) -> None:
    """Every step that passes `outcome` does some work, so this loop ends."""
    session: Any = CountingSession(seats, pages)
    scheduler, numbers, number = Scheduler(session, pages, chunk, reuse=True), dict[Request, int](), 0
    while len(numbers) < len(arrivals) or scheduler.waiting or scheduler.running:
        number += 1
        for each in (each for each in arrivals if each.step == number):
            request = Request([CACHED_TOKEN * each.is_cached] * each.prompt, each.prompt, each.prompt + each.answer)
            scheduler.waiting.append(request)
            numbers[request] = len(numbers)
        step = ExaminedStep(scheduler, trial, number, numbers)
        trial.code(step)
        chunks, decoding = step.outcome()
        for seat in (*chunks, *decoding):
            session.grow(seat, len(chunks[seat]) if seat in chunks else 1)
            request = scheduler.running[seat]
            if session.lengths[seat] == request.length:
                request.tokens.append(0)
            if request.length == request.most_tokens:
                scheduler.remove(request)


def many(count: int) -> list[Arrival]:
    random = Random(0)
    return [
        Arrival(random.randint(1, 260), random.randint(1, 70), random.randint(1, 150), random.random() < 0.3)
        for _ in range(count)
    ]


CASES: dict[str, Case] = {
    "one request": partial(serve, [Arrival(10, 3)]),
    "a long prompt": partial(serve, [Arrival(250, 2)]),
    "several prompts": partial(serve, [Arrival(30, 2), Arrival(40, 2), Arrival(150, 2), Arrival(5, 2)]),
    "a late arrival": partial(
        serve, [Arrival(10, 5), Arrival(250, 2, step=2), Arrival(10, 2, step=3), Arrival(1, 1, 12)]
    ),
    "too few seats": partial(serve, [Arrival(5, 2), Arrival(5, 6), Arrival(5, 2), Arrival(5, 2)], seats=2),
    "too few pages": partial(
        serve, [Arrival(70, 3), Arrival(70, 3), Arrival(5, 3), Arrival(130, 3)], pages=3, chunk=500
    ),
    "answers outgrow the pages": partial(serve, [Arrival(62, 6), Arrival(30, 9), Arrival(20, 9)], pages=3, chunk=500),
    "two must go back": partial(
        serve, [Arrival(63, 4), Arrival(63, 4), Arrival(9, 6), Arrival(9, 6)], pages=4, chunk=500
    ),
    "a cached prefix": partial(
        serve, [Arrival(70, 3, 1, True), Arrival(90, 3, 1, True), Arrival(65, 2, 1, True)], pages=3
    ),
    "many requests": partial(serve, many(30), seats=5, pages=9),
}
