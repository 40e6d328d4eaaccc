"""A launch, boiled down to the numbers that decide its time."""

import math
from collections import defaultdict
from dataclasses import dataclass

from hw_course.profile.chips import Chip
from hw_course.profile.instructions import UNIT_OF, copy_rounds, executions, path_of, shared_passes, tensor_flops
from hw_course.profile.traffic import USABLE, LaunchTraffic, Stream
from hw_kernels.cpu.sampling import SECTOR, Line, Sample

L1_LATENCY, L2_LATENCY, DRAM_LATENCY = 35, 280, 700  # in cycles
SLICE_BYTES = 1024  # consecutive bytes that lie in one slice of L2
SAME_SECTOR_TURNS = 4  # an update must wait this many turns after the last update of its own sector
TENSOR_WEIGHT = 30  # in choosing the line to show, a tensor-core instruction counts as this many others
IDLE = 0.15  # a program that does less than this share of the busiest program's work has nothing to do


@dataclass(frozen=True)
class LaunchWork:
    programs: float
    busy_programs: float
    longest: float  # the busiest program's work, over the average busy program's
    resident: int  # programs that fit on one multiprocessor
    warps: int
    dependent: bool  # the launch may start before the previous one has ended

    # For the whole launch.
    dram_read: float  # in bytes
    dram_written: float
    footprint: float  # the distinct bytes that it reads from DRAM or writes
    l2_read: float  # in bytes
    l2_written: float
    l2_lines: float  # the cache lines that those bytes are spread over
    atomic_sectors: float
    atomic_queue: float  # the atomics that go to the busiest slice of L2, and so must take turns

    # For one busy program.
    instructions: dict[str, float]  # that each warp executes, by the unit that they occupy
    tensor_flops: float
    shared_passes: float
    spill_passes: float
    spill_evicted: float  # the share of the spilled values that L2 cannot hold
    l1_passes: float  # for its loads and stores
    least_l1_passes: float  # if those were coalesced
    computing: float  # the cycles that one warp takes alone, without waiting for memory
    waiting: float  # the cycles that it waits for loads
    copying: float  # the cycles that its pipelined copies take, beside its other work


@dataclass(frozen=True)
class Lines:
    """The line of source that is most to blame for each kind of cost."""

    arithmetic: Line | None
    spills: Line | None


def mean_runs(sample: Sample, programs: list) -> dict[Line, float]:
    runs = defaultdict[Line, float](float)
    for program in programs:
        for line, count in program.runs.items():
            runs[line] += count / len(programs)
    return runs


def latency_of(stream: Stream, waves: float) -> float:
    """Programs that run at the same time all wait for the one that brings their shared data from DRAM."""
    from_dram = stream.dram_share and max(stream.dram_share, 1 / waves)
    if stream.requests.sectors < 1.5 * stream.requests.cache_lines:  # L2 fetches two sectors from DRAM at a time
        from_dram /= 2
    return L1_LATENCY + stream.missing * (L2_LATENCY + from_dram * (DRAM_LATENCY - L2_LATENCY))


def queue_of(atomics: Stream, programs: int) -> float:
    """L2 is cut into slices, and a slice updates one sector at a time. A small tensor lies in only a few slices."""
    nbytes, updates = programs * atomics.new_bytes, programs * (atomics.requests.sectors + atomics.requests.clashes)
    return updates * max(min(1, SLICE_BYTES / nbytes), SAME_SECTOR_TURNS * SECTOR / nbytes)


def work_of(traffic: LaunchTraffic, chip: Chip, dependent: bool) -> tuple[LaunchWork, Lines]:
    sample, assembly, programs = traffic.sample, traffic.assembly, traffic.programs
    largest = max(program.size for program in sample.programs)
    busy = [program for program in sample.programs if program.size >= IDLE * largest]
    busy_share = len(busy) / len(sample.programs)
    counts = executions(assembly, mean_runs(sample, busy))
    executed = list(zip(assembly.instructions, counts, strict=True))

    by_unit, by_line = defaultdict[str, float](float), defaultdict[str, dict[Line, float]](lambda: defaultdict(float))
    for each, count in executed:
        unit = UNIT_OF.get(each.name, "other")
        by_unit[unit] += count
        if each.line in busy[0].runs:
            weight = TENSOR_WEIGHT if unit == "tensor" else 1
            by_line["spill" if unit == "spill" else "any"][each.line] += weight * count

    streams = traffic.streams
    loads = [stream for stream in streams if stream.site.kind == "load"]
    stores = [stream for stream in streams if stream.site.kind != "load"]
    atomics = [stream for stream in streams if stream.site.kind == "atomic"]
    latencies = defaultdict[Line, float](lambda: L2_LATENCY)
    for stream in sorted(loads, key=lambda stream: latency_of(stream, traffic.waves)):
        latencies[stream.site.line] = latency_of(stream, traffic.waves)
    spilled = assembly.spilled_bytes * 32 * assembly.warps  # by one program
    spill_latency = L1_LATENCY + (L2_LATENCY * (1 - traffic.fits_l1(spilled)) if spilled else 0)
    path = path_of(assembly, counts, latencies, spill_latency, chip.flops_per_cycle)
    copying = {line: rounds * latencies[line] for line, rounds in copy_rounds(assembly, counts).items()}
    by_threads = [each.requests for each in streams if each.by_threads]

    def passes(spills: bool) -> float:
        chosen = [(each, count) for each, count in executed if (UNIT_OF.get(each.name) == "spill") == spills]
        return assembly.warps * sum(count * shared_passes(each, assembly.bank_conflicts) for each, count in chosen)

    work = LaunchWork(
        programs=programs,
        busy_programs=programs * busy_share,
        longest=largest * len(busy) / sum(program.size for program in busy),
        resident=chip.resident(assembly.warps, assembly.registers, assembly.shared_bytes),
        warps=assembly.warps,
        dependent=dependent,
        dram_read=programs * sum(each.l2_bytes * each.dram_share for each in loads),
        dram_written=programs * sum(each.l2_bytes * each.dram_share for each in stores),
        footprint=programs * sum(each.new_bytes for each in streams if each.dram_share),
        l2_read=programs * sum(each.l2_bytes for each in loads),
        l2_written=programs * sum(each.l2_bytes for each in stores),
        l2_lines=programs * sum(each.requests.cache_lines * each.l2_share for each in streams),
        atomic_sectors=programs * sum(each.requests.sectors for each in atomics),
        atomic_queue=max((queue_of(each, programs) for each in atomics), default=0),
        instructions=dict(by_unit),
        tensor_flops=assembly.warps
        * sum(n * tensor_flops(each) for each, n in executed if UNIT_OF.get(each.name) == "tensor"),
        shared_passes=passes(spills=False),
        spill_passes=passes(spills=True),
        spill_evicted=max(
            0, 1 - USABLE * chip.l2_bytes / max(1, spilled * min(programs, traffic.together * chip.card.processors))
        ),
        l1_passes=sum(each.passes for each in by_threads) / busy_share,
        least_l1_passes=sum(each.least_cache_lines for each in by_threads) / busy_share,
        computing=path.computing,
        waiting=math.fsum(path.waiting.values()),
        copying=max(copying.values(), default=0),
    )
    return work, Lines(*(most(costs) for costs in (by_line["any"], by_line["spill"])))


def most(costs: dict[Line, float]) -> Line | None:
    return max(costs, key=costs.__getitem__, default=None)
