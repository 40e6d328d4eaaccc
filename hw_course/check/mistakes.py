"""How a likely mistake is named. First steps, kernels, layers and other languages all use this.

A finder is given a failure. It yields each mistake that it knows, and says whether the failure shows that mistake:

    def swapped_halves(call):
        yield Mistake("halves swapped", call.as_if(x=...))
"""

from collections.abc import Callable, Iterable, Iterator
from typing import NamedTuple, TypeVar

T = TypeVar("T")


class Mistake(NamedTuple):
    name: str  # the exercise has advice under this name
    shows: bool = True
    detail: str | None = None  # a line of code, or an argument


Mistakes = Iterator[Mistake]
Finder = Callable[[T], Mistakes]


def likely_mistake(finders: Iterable[Finder[T]], failure: T) -> Mistake | None:
    """The first mistake that the failure shows, or None. Nothing is guessed."""
    return next((mistake for finder in finders for mistake in finder(failure) if mistake.shows), None)
