"""The block sizes that a kernel is checked in.

Most cases run with every tile 16 wide, so that a small case spans many tiles. But with equal tiles, a kernel
can use BLOCK_M where it means BLOCK_N and still pass. A GPU also uses other sizes. So more tilings follow.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import cycle, islice

from hw_kernels.cards import Card, assume
from hw_kernels.cpu.autotune import Choice, choosing
from hw_kernels.launch import overriding_tiles

SMALLEST = 16  # the smallest size that `tl.dot` accepts
UNEQUAL = (32, 128, 64)


@dataclass(frozen=True)
class Tiling:
    """What `tiles` gives a launcher, and which config an autotuner takes. By default: 16 everywhere, and the first."""

    blocks: Mapping[str, int] = field(default_factory=dict)  # by name
    card: Card | None = None  # in place of `blocks`: the sizes that the launcher asks for on this card
    config: int | None = None  # tune afresh, and take this config
    trial_run: bool = False  # and run it once beforehand, as the autotuner does on a GPU

    @contextmanager
    def applied(self, seen: dict[str, object]) -> Iterator[None]:
        """Afterwards, `seen` has the sizes that `tiles` gave, the configs that won, and how many there were."""
        given: dict[str, int] = {}
        choice = Choice(self.config or 0, self.trial_run)

        def size_of(name: str, on_the_card: int) -> int:
            given[name] = on_the_card if self.card else self.blocks.get(name, SMALLEST)
            return given[name]

        try:
            with (
                overriding_tiles(size_of),
                assume(self.card) if self.card else nullcontext(),
                nullcontext() if self.config is None else choosing(choice),
            ):
                yield
        finally:
            seen.update(tiles=given, winners=choice.winners, configs=choice.most_configs)


SMALL_TILES = Tiling()


def unequal_tilings(names: Sequence[str]) -> list[Tiling]:
    """One tiling with rising sizes and one with falling sizes, so that of any two blocks each is once the larger."""
    sizes = sorted(islice(cycle(UNEQUAL), len(names)))
    return [Tiling(dict(zip(order, sizes, strict=True))) for order in (names, names[::-1])] if len(names) > 1 else []
