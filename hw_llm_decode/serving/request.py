"""One request, from its arrival to its last token."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from typing import Literal

Finish = Literal["stop", "length", "cancelled", "error"]


@dataclass(eq=False)
class Request:
    tokens: list[int]  # the prompt, and then the answer so far
    prompt_length: int
    most_tokens: int  # the limit on the length of `tokens`
    seat: int = -1  # the seat that it has, or had last
    finish: Finish | None = None
    error: str | None = None
    cached_tokens: int | None = None  # how many of the prompt's tokens were in the cache when it first got a seat
    awaited: int = 0  # how many more tokens the GPU has been asked for; they are not in `tokens` yet
    offered: int = 0  # how many of its pages the prefix table has been given since it got its seat
    keys: list[Hashable] = field(default_factory=list)  # the keys of its full pages, as far as they have been needed

    @property
    def length(self) -> int:
        """The number of its tokens, with those that are awaited."""
        return len(self.tokens) + self.awaited

    @property
    def token_ids(self) -> list[int]:
        """The answer so far, without the end token."""
        return self.tokens[self.prompt_length :]
