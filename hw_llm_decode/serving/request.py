"""One request, from its arrival to its last token."""

from dataclasses import dataclass, field
from typing import Literal

from hw_llm_decode.pages import PAGE_SIZE, key_after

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
    _keys: list[bytes] = field(default_factory=list)

    @property
    def length(self) -> int:
        """The number of its tokens, with those that are awaited."""
        return len(self.tokens) + self.awaited

    @property
    def token_ids(self) -> list[int]:
        """The answer so far, without the end token."""
        return self.tokens[self.prompt_length :]

    @property
    def keys(self) -> list[bytes]:
        """A key for each full page. The last token does not count: it must be read, to get the logits after it."""
        for start in range(len(self._keys) * PAGE_SIZE, len(self.tokens) - PAGE_SIZE, PAGE_SIZE):
            self._keys.append(key_after(self._keys[-1] if start else b"", self.tokens[start : start + PAGE_SIZE]))
        return self._keys
