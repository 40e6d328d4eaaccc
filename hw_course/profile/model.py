"""From a launch's work to its time.

Each part of the card needs some time for its share of the work. The parts work at the same time, so the slowest part
decides. They never overlap perfectly, though, so the times are combined by a soft maximum.
"""

import math
from dataclasses import dataclass

from hw_course.profile.chips import Chip
from hw_course.profile.work import LaunchWork


@dataclass(frozen=True)
class Costs:
    """These constants were fitted to times on an H100, by `scripts/predictions.py fit`."""

    launch_us: float = 1.12
    dispatch_us: float = 0.000544  # to start one program
    atomic_turn_us: float = 0.0005
    # The rest are in cycles of one multiprocessor.
    program: float = 49.3  # to start and end
    l2_read: float = 0.0148  # for a byte, when all multiprocessors use L2
    l2_write: float = 0.142
    l2_line: float = 1.33
    port: float = 0.00591  # for a byte between L2 and this multiprocessor
    atomic: float = 1.19  # for a sector
    l1_pass: float = 0.833
    shared_pass: float = 0.864
    spill_pass: float = 3.75
    barrier: float = 13.3
    # These scale the counts of the same names.
    issue: float = 1
    tensor: float = 0.371  # small, because tensor cores overlap with other work. Their full time is a floor on a wave
    computing: float = 1.05
    waiting: float = 1
    copying: float = 1.43
    # The larger these are, the closer a soft maximum is to the true maximum.
    sharpness_of_units: float = 2.5
    sharpness_of_programs: float = 1.9
    sharpness_of_card: float = 2.38


COSTS = Costs()
DEPENDENT_SHARE = 0.5  # of a launch's cost, if it is dependent. This was measured on the speed track's last rung.


def soft_maximum(times: list[float], sharpness: float) -> float:
    return float(sum(time**sharpness for time in times) ** (1 / sharpness))


def unit_cycles(work: LaunchWork, chip: Chip, costs: Costs) -> dict[str, float]:
    """The cycles for which one program occupies each unit of its multiprocessor."""
    count = lambda unit: work.warps * work.instructions.get(unit, 0)
    # Four schedulers each issue one instruction in a cycle. A unit with fewer than 128 lanes takes longer.
    issued = work.warps * sum(work.instructions.values()) / 4
    slowest_unit = max(count("integer") / 2, count("multiplier") / 2, count("fp32") * 32 / chip.fp32_lanes)
    return {
        "instructions": costs.issue * max(issued, slowest_unit, 2 * count("special")),
        "tensor cores": costs.tensor * work.tensor_flops / chip.flops_per_cycle,
        "L1": costs.l1_pass * work.l1_passes
        + costs.shared_pass * work.shared_passes
        + costs.spill_pass * work.spill_passes,
        "port": costs.port * (work.l2_read + work.l2_written) / work.busy_programs,
    }


def alone_cycles(work: LaunchWork, costs: Costs) -> float:
    """The time of one program that never has to wait for a busy unit."""
    own = costs.computing * work.computing + costs.barrier * work.instructions.get("barrier", 0)
    return costs.program + costs.waiting * work.waiting + soft_maximum([own, costs.copying * work.copying], 2)


def part_times(work: LaunchWork, chip: Chip, costs: Costs = COSTS) -> dict[str, float]:
    """The microseconds that each part of the card needs."""
    processors, alone = chip.card.processors, alone_cycles(work, costs)
    busy = soft_maximum(list(unit_cycles(work, chip, costs).values()), costs.sharpness_of_units)

    def wave(programs: float) -> float:
        """While one program waits, the others on its multiprocessor can use the units."""
        overlapped = soft_maximum([alone, programs * busy], costs.sharpness_of_programs) if programs else 0
        return max(overlapped, programs * work.tensor_flops / chip.flops_per_cycle)

    full_waves, left_over = divmod(math.ceil(work.busy_programs / processors), work.resident)
    cycles = full_waves * wave(work.resident) + wave(left_over) + (work.longest - 1) * wave(1)
    l2_cycles = (
        max(costs.l2_read * work.l2_read + costs.l2_write * work.l2_written, costs.l2_line * work.l2_lines)
        + costs.atomic * work.atomic_sectors
    )
    spilled = 128 * work.spill_passes * work.busy_programs * work.spill_evicted
    return {
        "DRAM": 1e6 * (work.dram_read + work.dram_written + spilled) / chip.ceilings.bytes_per_s,
        "L2": l2_cycles / processors / chip.megahertz,
        "multiprocessors": cycles / chip.megahertz,
        "dispatch": costs.dispatch_us * work.programs,
        "atomics": costs.atomic_turn_us * work.atomic_queue,
    }


def launch_us(work: LaunchWork, costs: Costs = COSTS) -> float:
    return costs.launch_us * (DEPENDENT_SHARE if work.dependent else 1)


def time_us(work: LaunchWork, chip: Chip, costs: Costs = COSTS) -> float:
    times = part_times(work, chip, costs)
    memory = max(times.pop("DRAM"), times.pop("L2"))  # bytes flow through both, one behind the other, with no gaps
    return launch_us(work, costs) + soft_maximum([memory, *times.values()], costs.sharpness_of_card)
