"""The prefix table: find the pages that already hold the start of a prompt.

A token's row in the cache depends on that token, and on all the tokens before it. So a full page can be shared only by
sequences that are equal from their first token to the end of that page. A page's key stands for all those tokens.

The lesson is hw_course/lessons/serving/2-prefixes.md.
"""

from collections.abc import Hashable, Sequence
from hashlib import sha256
from pickle import dumps


class PrefixTable:
    def __init__(self) -> None:
        self.page_with: dict[Hashable, int] = {}  # key -> page
        self.key_of: dict[int, Hashable] = {}  # page -> key

    def key_after(self, previous: Hashable, tokens: tuple[int, ...]) -> Hashable:
        """The key of a page with these tokens. `previous` is the key of the page before it, or None for the first."""
        # SOLUTION: two pages must have equal keys only if they have equal tokens after equal prefixes. A key that
        # holds the whole prefix would be right, but large. `dumps` gives bytes, and `sha256` makes bytes short.
        return sha256(dumps((previous, tokens))).digest()
        # END SOLUTION

    def remember(self, key: Hashable, page: int) -> None:
        """This page is now full. If another page already has the same key, that page stays, and nothing changes."""
        # SOLUTION: keep both dicts up to date.
        if key not in self.page_with:
            self.page_with[key], self.key_of[page] = page, key
        # END SOLUTION

    def forget(self, page: int) -> None:
        """This page is about to be overwritten. It may or may not be in the table."""
        # SOLUTION: after this call, no lookup may find the page.
        if page in self.key_of:
            del self.page_with[self.key_of.pop(page)]
        # END SOLUTION

    def holds(self, page: int) -> bool:
        return page in self.key_of

    def lookup(self, keys: Sequence[Hashable]) -> list[int]:
        """The pages of the longest known prefix of a sequence. `keys` has a key for each of its full pages."""
        # SOLUTION: a page is of use only if all the pages before it are known too.
        pages = []
        for key in keys:
            if key not in self.page_with:
                break
            pages.append(self.page_with[key])
        return pages
        # END SOLUTION
