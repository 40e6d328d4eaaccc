"""Which configs to try: those that were asked for, or else the neighbours of the launcher's own."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from itertools import product

from hw_course.sweep.result import Config
from hw_kernels.errors import UsageError

MOST_CONFIGS = 200  # each is compiled, which takes a second or more
EVERY_BLOCK = ""  # in place of a block's name
LARGEST_BLOCK, MOST_WARPS, MOST_STAGES = 2**20, 32, 16


@dataclass(frozen=True)
class Space:
    """The values to try. Every combination of them is one config."""

    blocks: Mapping[str, Sequence[int]] = field(default_factory=dict)
    warps: Sequence[int] = ()
    stages: Sequence[int] = ()

    def __post_init__(self) -> None:
        sizes = [size for each in self.blocks.values() for size in each]
        for what, values, most in (("a block size", sizes, LARGEST_BLOCK), ("num_warps", self.warps, MOST_WARPS)):
            for value in values:
                if not 1 <= value <= most or value.bit_count() != 1:
                    raise UsageError(f"{what} must be a power of two up to {most:,}, not {value}")
        for value in self.stages:
            if not 1 <= value <= MOST_STAGES:
                raise UsageError(f"num_stages must be from 1 to {MOST_STAGES}, not {value}")

    def around(self, present: Config, multiplies: bool) -> list[Config]:
        """Stages pipeline the loads that feed `tl.dot`, so by default they vary only for an op that `multiplies`."""
        sizes = self._block_sizes(present.blocks)
        warps = self.warps or ((4, 8) if multiplies else (1, 2, 4, 8, 16))
        stages = self.stages or ((2, 3, 4) if multiplies else (present.stages or 1,))
        if (count := math.prod(len(set(values)) for values in (*sizes.values(), warps, stages))) > MOST_CONFIGS:
            raise UsageError(
                f"that makes {count:,} configs, and a sweep takes at most {MOST_CONFIGS}; "
                "give fewer --blocks, --warps or --stages"
            )
        tiles = [dict(zip(sizes, tile, strict=True)) for tile in product(*map(distinct, sizes.values()))]
        return [Config(*choice) for choice in product(tiles, distinct(warps), distinct(stages))]

    def _block_sizes(self, present: dict[str, int]) -> dict[str, Sequence[int]]:
        if not self.blocks:
            factors = {1: (1 / 4, 1 / 2, 1, 2, 4), 2: (1 / 2, 1, 2)}.get(len(present), (1, 2))
            return {
                name: [max(int(size * factor), min(size, 16)) for factor in factors] for name, size in present.items()
            }
        if not present:
            raise UsageError("this launcher takes no block size from `tiles`, so only --warps and --stages can vary")
        if unknown := self.blocks.keys() - {EVERY_BLOCK, *present}:
            raise UsageError(f"the launcher asks `tiles` for no '{min(unknown)}'; choose from {', '.join(present)}")
        return {name: self.blocks.get(name) or self.blocks.get(EVERY_BLOCK) or [size] for name, size in present.items()}


def distinct(values: Sequence[int]) -> list[int]:
    return sorted(set(values))


def parse_space(blocks: Sequence[str], warps: str | None, stages: str | None) -> Space:
    """From the command line, where a list is `32,64`, and one block's list is `BLOCK_M=32,64`."""
    named = (text.rpartition("=") for text in blocks)
    sizes = {name.strip(): numbers(values, "--blocks") for name, _, values in named}
    return Space(sizes, numbers(warps, "--warps"), numbers(stages, "--stages"))


def numbers(text: str | None, option: str) -> list[int]:
    try:
        return [] if text is None else [int(each) for each in text.split(",")]
    except ValueError:
        raise UsageError(f"{option} takes whole numbers with commas between them, not '{text}'") from None
