"""Which pages of the cache are in use, and which hold a prefix that another sequence could share.

A token's row in the cache depends only on that token and the tokens before it. So two sequences that start alike can
share the full pages of their common prefix. This file only counts pages; the tensors are in cache.py.
"""

from array import array
from collections import Counter
from collections.abc import Iterable, Sequence
from hashlib import sha256
from itertools import takewhile

PAGE_SIZE = 64


def pages_for(tokens: int) -> int:
    return -(-tokens // PAGE_SIZE)


def key_after(previous: bytes, tokens: Sequence[int]) -> bytes:
    """A full page's key stands for its tokens and, through the previous page's key, for all the tokens before them."""
    return sha256(previous + array("q", tokens).tobytes()).digest()


class PagePool:
    """Each page is in one of three states: empty, in use, or idle. An idle page has no user, but keeps its prefix."""

    def __init__(self) -> None:
        self.empty: list[int] = []
        self.users = Counter[int]()  # for each page that is in use, how many sequences use it
        self.idle: dict[int, None] = {}  # a dict keeps its order, so the least recently used page is first
        self.page_with: dict[bytes, int] = {}
        self.key_of: dict[int, bytes] = {}

    def take(self) -> int:
        """A page for new tokens. An idle page loses its prefix only when there is no empty page."""
        if self.empty:
            page = self.empty.pop()
        else:
            page = next(iter(self.idle))
            del self.page_with[self.key_of.pop(page)]
        return self.share(page)

    def share(self, page: int) -> int:
        self.idle.pop(page, None)
        self.users[page] += 1
        return page

    def give_back(self, pages: Sequence[int]) -> None:
        """A sequence's last page becomes idle first, because a page is of no use without the pages before it."""
        for page in reversed(pages):
            self.users[page] -= 1
            if not self.users[page]:
                del self.users[page]
                if page in self.key_of:
                    self.idle[page] = None
                else:
                    self.empty.append(page)

    def remember(self, key: bytes, page: int) -> None:
        """Offer a full page to later sequences. Nothing may write to that page again."""
        if key not in self.page_with:
            self.page_with[key], self.key_of[page] = page, key

    def prefix(self, keys: Iterable[bytes]) -> list[int]:
        """The pages that hold the longest known prefix of a sequence with these keys."""
        return [self.page_with[key] for key in takewhile(self.page_with.__contains__, keys)]
