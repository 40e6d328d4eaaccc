"""Which pages of the cache are in use, and which hold a prefix that another sequence could share.

A token's row in the cache depends only on that token and the tokens before it. So two sequences that start alike can
share the full pages of their common prefix. This file only counts pages; the tensors are in cache.py.
"""

from collections import defaultdict
from collections.abc import Hashable, Sequence

from hw_llm_decode.serving.policies import Policies
from hw_llm_decode.serving.rules import BrokenRule

PAGE_SIZE = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


class PagePool:
    """A page allocator and a prefix table. Either may be a student's, so the pool checks their answers."""

    def __init__(self, policies: Policies | None = None) -> None:
        policies = policies or Policies()
        self.allocator, self.prefixes = policies.page_allocator(), policies.prefix_table()
        self.users = defaultdict[int, int](int)  # for each page that is in use, how many sequences use it
        self.offered = set[int]()  # the full pages that have not been overwritten since

    @property
    def idle(self) -> list[int]:
        """The pages that have no user, but still hold a prefix."""
        return [page for page in self.offered if page not in self.users and self.prefixes.holds(page)]

    @property
    def empty(self) -> list[int]:
        """The cache adds its new pages to this list."""
        return self.allocator.empty

    @empty.setter
    def empty(self, pages: list[int]) -> None:
        self.allocator.empty = pages

    def take(self) -> int:
        """A page for new tokens. If it held a prefix, that prefix is lost."""
        page = self.allocator.take()
        if not isinstance(page, int) or page < 1:
            raise BrokenRule("page_allocator", f"`take` gave {page!r}, which is not one of the cache's pages")
        if page in self.users:
            raise BrokenRule("page_allocator", f"`take` gave page {page}, which another sequence is still using")
        self.prefixes.forget(page)
        self.offered.discard(page)
        self.users[page] += 1
        return page

    def share(self, page: int) -> int:
        self.allocator.share(page)
        self.users[page] += 1
        return page

    def give_back(self, pages: Sequence[int]) -> None:
        """A sequence's last page becomes idle first, because a page is of no use without the pages before it."""
        for page in reversed(pages):
            self.allocator.give_back(page, self.prefixes.holds(page))
            self.users[page] -= 1
            if not self.users[page]:
                del self.users[page]

    def remember(self, key: Hashable, page: int) -> None:
        """Offer a full page to later sequences. Nothing may write to that page again."""
        self.prefixes.remember(key, page)
        self.offered.add(page)

    def prefix(self, keys: Sequence[Hashable]) -> list[int]:
        """The pages that hold the longest known prefix of a sequence with these keys."""
        pages = self.prefixes.lookup(tuple(keys))
        if not (isinstance(pages, list) and len(pages) <= len(keys) and self.offered.issuperset(pages)):
            raise BrokenRule("prefix_table", f"`lookup` gave {pages!r}, which is not a list of this prefix's pages")
        return pages
