"""The simplest policies that give the right tokens. A handout has no worked answers, so its server starts with these.

They are what Assignment 3 improves on: fixed batches, no shared prefixes, and no use for a draft.
"""

from collections.abc import Hashable, Sequence
from itertools import accumulate

from hw_llm_decode.pages import pages_for
from hw_llm_decode.serving.step import Step


class PageAllocator:
    """It treats every free page as empty, so it overwrites a prefix as soon as its users have left."""

    def __init__(self) -> None:
        self.empty: list[int] = []
        self.held: list[int] = []  # a page is listed once for each of its users

    def take(self) -> int:
        self.held.append(self.empty.pop())
        return self.held[-1]

    def share(self, page: int) -> None:
        self.empty = [other for other in self.empty if other != page]
        self.held.append(page)

    def give_back(self, page: int, has_prefix: bool) -> None:
        self.held.remove(page)
        if page not in self.held:
            self.empty.append(page)


class PrefixTable:
    """It remembers nothing, so every request reads its whole prompt."""

    def key_after(self, previous: Hashable, tokens: tuple[int, ...]) -> Hashable:
        return object()  # equal to no other key

    def remember(self, key: Hashable, page: int) -> None:
        pass

    def forget(self, page: int) -> None:
        pass

    def holds(self, page: int) -> bool:
        return False

    def lookup(self, keys: Sequence[Hashable]) -> list[int]:
        return []


def schedule(step: Step) -> None:
    """A batch starts only when the last batch has ended, and only with pages for its longest possible answers."""
    if step.waiting and not step.running:
        batch = step.waiting[: step.free_seats]
        totals = accumulate(pages_for(request.most_tokens) for request in batch)
        count = sum(total <= step.spare_pages for total in totals)
        for request in batch[: max(count, 1)]:
            step.admit(request)
    if first := next(filter(step.unread, step.running), None):
        step.read(first, min(step.unread(first), step.chunk))


def accept_draft(draft: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """It trusts no guess, so each pass gives one token."""
    return [chosen[0]]
