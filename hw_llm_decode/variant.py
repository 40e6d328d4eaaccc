"""Other ways to run a language model's attention on the same weights."""

import re
from dataclasses import dataclass
from typing import NamedTuple, Self

import torch
from torch import Tensor

from hw_kernels.errors import UsageError


class Window(NamedTuple):
    """The keys that a prompt's token attends to: the first few keys, and the most recent keys, including its own.

    The first keys matter whatever their tokens are. A head that finds no relevant key puts its attention on the first
    keys, which are known as attention sinks.
    """

    first: int
    recent: int

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*,\s*(\d{1,9})\s*", text)) or not int(match[2]):
            raise UsageError(f"--sparse takes FIRST,RECENT, such as 4,128, with RECENT at least 1; not '{text}'")
        return cls(int(match[1]), int(match[2]))

    def keys_of(self, positions: Tensor, longest: int) -> Tensor:
        """positions [tokens], all under `longest` -> their keys' positions [tokens, keys]; negative where unused."""
        query, counting = positions[:, None], torch.arange(longest, device=positions.device)
        first, back = counting[: self.first], counting[: self.recent]
        return torch.cat([first.where(first <= query - len(back), -1), query - back], dim=1)  # no key twice


@dataclass(frozen=True)
class Variant:
    latent: bool = False  # rewrite grouped-query attention so that it runs through the MLA ops
    sparse: Window | None = None  # for prompts; a decode step still sees every key
    cache_pages: int | None = None  # the most pages that the cache may hold

    @classmethod
    def parse(cls, attention: str | None = None, sparse: str | None = None, cache_pages: int | None = None) -> Self:
        """Build a variant from the command-line options of the same names."""
        if attention not in (None, "latent"):
            raise UsageError(f"there is no attention '{attention}'; the only choice is latent")
        return cls(attention is not None, None if sparse is None else Window.parse(sparse), cache_pages)


AS_PUBLISHED = Variant()
