"""What the predictor knows about each card. docs/profile.md says where the figures come from."""

from dataclasses import dataclass

from hw_course.harness.machine import Ceilings
from hw_kernels import cards
from hw_kernels.errors import UsageError, suggest

REGISTERS = 65536  # in one multiprocessor, on all of these cards
KB, MB = 2**10, 2**20


@dataclass(frozen=True)
class Chip:
    card: cards.Card
    ceilings: Ceilings
    megahertz: int  # cycles in a microsecond
    l2_bytes: int
    # The next four are for one multiprocessor.
    l1_bytes: int  # shared memory is taken out of this
    most_warps: int
    most_programs: int
    fp32_lanes: int
    measured: bool = False  # if false, the ceilings come from the card's data sheet

    @property
    def source(self) -> str:
        if self.measured:
            return f"The {self.card.name}'s constants were measured on that card."
        return f"The {self.card.name}'s constants come from its data sheet, and were not checked on that card."

    @property
    def flops_per_cycle(self) -> float:
        """Of one multiprocessor's tensor cores, on 16-bit numbers."""
        return self.ceilings.flops_per_s / 1e6 / self.megahertz / self.card.processors

    def resident(self, warps: int, registers: int, shared_bytes: int) -> int:
        """How many programs of a kernel fit on one multiprocessor at the same time."""
        by_registers = REGISTERS // (32 * warps * 8 * -(-registers // 8))
        by_shared_memory = (self.card.shared_memory + KB) // (shared_bytes + KB)
        return max(1, min(self.most_programs, self.most_warps // warps, by_registers, by_shared_memory))


def data_sheet(gigabytes_per_s: float, teraflops: float) -> Ceilings:
    """No card reaches its data sheet. An H100 reaches 91% of its bandwidth, and the others are given the same share."""
    return Ceilings(0.91e9 * gigabytes_per_s, 0.9e12 * teraflops)


CHIPS = {
    "h100": Chip(cards.H100, Ceilings(3.04e12, 705e12), 1755, 50 * MB, 256 * KB, 64, 32, 128, measured=True),
    "a100": Chip(cards.A100, data_sheet(2039, 312), 1410, 40 * MB, 192 * KB, 64, 32, 64),
    "rtx4090": Chip(cards.RTX_4090, data_sheet(1008, 165.2), 2520, 72 * MB, 128 * KB, 48, 24, 128),
    "rtx5090": Chip(cards.RTX_5090, data_sheet(1792, 209.5), 2407, 96 * MB, 128 * KB, 48, 24, 128),
    "t4": Chip(cards.T4, data_sheet(320, 65), 1590, 4 * MB, 96 * KB, 32, 16, 64),
}


def chip_named(name: str) -> Chip:
    """A name may be typed as "rtx4090", "RTX 4090" or "sm_89"."""
    key = name.lower().replace(" ", "").replace("-", "")
    for short, chip in CHIPS.items():
        if key in (short, f"sm_{chip.card.capability}"):
            return chip
    raise UsageError(f"there is no card '{name}'; {suggest(key, CHIPS)}")
