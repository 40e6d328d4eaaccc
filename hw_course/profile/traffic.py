"""The bytes that a launch moves at each level of memory, worked out from a sample of its programs.

A load looks in its multiprocessor's L1 cache, then in the L2 cache that all multiprocessors share, and then in DRAM.
A store always goes through to L2.
"""

import math
from collections import defaultdict
from collections.abc import Container
from dataclasses import dataclass
from statistics import mode

import numpy as np

from hw_course.profile.chips import Chip
from hw_course.profile.coalescing import CACHE_LINE, Requests, repeats, requests_for
from hw_kernels.assembly import Assembly, Instruction, Layout
from hw_kernels.cpu.sampling import SECTOR, Program, Sample, Site

INSTRUCTIONS = {"load": ("LDG", "LDGSTS"), "store": ("STG",), "atomic": ("RED", "REDG", "ATOMG")}
USABLE = 0.6  # the share of a cache that can be filled before data starts to be evicted


@dataclass
class Stream:
    """All that one load, store or atomic in the source moves, for the average program."""

    site: Site
    times: float
    requests: Requests
    block_bytes: float  # asked for in one access
    by_threads: bool  # and not by the TMA, which copies a whole block without going through L1
    l2_share: float = 1  # of the requested sectors, the share that reaches L2
    missing: float = 1  # the share of the accesses that L1 cannot answer
    dram_share: float = 0  # of the sectors that reach L2, the share that reaches DRAM
    new_bytes: float = 0  # its part of the tensor's footprint: the bytes that must move at least once

    @property
    def l2_bytes(self) -> float:
        return SECTOR * self.requests.sectors * self.l2_share

    @property
    def scatter(self) -> float:
        """The cache lines that the requests touch, over the least number that could hold their bytes."""
        return self.requests.cache_lines / self.requests.least_cache_lines


class LaunchTraffic:
    def __init__(self, sample: Sample, assembly: Assembly, chip: Chip, cached: Container[str]) -> None:
        """`cached` names the tensors that an earlier launch has left in L2."""
        self.sample, self.assembly, self.chip = sample, assembly, chip
        self.programs = math.prod(sample.grid)
        resident = chip.resident(assembly.warps, assembly.registers, assembly.shared_bytes)
        self.together = min(resident, math.ceil(self.programs / chip.card.processors))  # on one multiprocessor
        self.waves = max(1, self.programs / (resident * chip.card.processors))
        self.l1_bytes = USABLE * max(chip.l1_bytes - resident * assembly.shared_bytes, chip.l1_bytes / 8)

        self.streams = self._streams()
        by_tensor = defaultdict[tuple[str, bool], list[Stream]](list)
        for stream in self.streams:
            by_tensor[stream.site.tensor, stream.site.kind == "load"].append(stream)
        for (tensor, _), streams in by_tensor.items():
            self._follow(streams, tensor in cached)

    @property
    def written(self) -> dict[str, float]:
        """The distinct bytes that the launch writes, by tensor."""
        nbytes = defaultdict[str, float](float)
        for stream in self.streams:
            if stream.site.kind != "load":
                nbytes[stream.site.tensor] += self.programs * stream.new_bytes
        return nbytes

    def _streams(self) -> list[Stream]:
        times, elements = defaultdict[Site, float](float), defaultdict[Site, float](float)
        for program in self.sample.programs:
            for access in program.accesses:
                times[access.site] += access.times / len(self.sample.programs)
                elements[access.site] += access.times * access.elements / len(self.sample.programs)

        return [self._stream(site, times[site], elements[site]) for site in times if site in self.sample.blocks]

    def _stream(self, site: Site, times: float, elements: float) -> Stream:
        itemsize = self.sample.arguments[site.tensor].tensor.itemsize
        widths = [each.width for each in self._instructions_of(site)]

        def requests(layout: Layout | None) -> Requests:
            most = itemsize * layout.per_thread[layout.order[0]] if layout else itemsize
            width = mode([each for each in widths if each <= most] or [min(most, 16)])
            return requests_for(self.sample.blocks[site], itemsize, layout, width)

        # If a line has several accesses, the layout that suits these addresses best is taken to be theirs.
        layouts = self.assembly.layouts.get((site.line, site.kind, site.shape), [None])
        layout, block = min(((each, requests(each)) for each in layouts), key=lambda pair: pair[1].cache_lines)
        blocks = elements * itemsize / block.nbytes
        blocks *= repeats(site.shape, layout) if layout and site.kind == "load" else 1
        by_threads = layout is not None or math.prod(site.shape) == 1
        return Stream(site, times, Requests(*(blocks * each for each in block)), block.nbytes, by_threads)

    def _instructions_of(self, site: Site) -> list[Instruction]:
        kinds = INSTRUCTIONS[site.kind]
        return [each for each in self.assembly.instructions if each.line == site.line and each.name in kinds]

    def _follow(self, streams: list[Stream], cached: bool) -> None:
        """Fill in how far the loads, or the stores, of one tensor get."""
        argument, sites = self.sample.arguments[streams[0].site.tensor], {stream.site for stream in streams}
        close_up = self.sample.close_ups[0]
        touched = {site: SECTOR * self._mean_sectors(site) for site in sites}  # with every access counted
        distinct = {site: touched[site] * new_share(close_up, {site}) for site in sites}
        own = sum(touched.values()) * new_share(close_up, sites)  # one program's footprint in this tensor

        whole = max(SECTOR, argument.tensor.itemsize * min(argument.span, argument.tensor.numel()))
        footprint = min(whole, own * self._programs_with_own_data(sites))
        for stream in streams:
            if stream.site.kind == "load" and not self._bypasses_l1(stream.site):
                site = stream.site
                soon_reused = CACHE_LINE * stream.requests.cache_lines / stream.times
                missed = blend(distinct[site], touched[site], self.fits_l1(soon_reused))
                missed *= blend(own / sum(distinct.values()), 1, self.fits_l1(own))
                if footprint < self.l1_bytes:  # the programs of one multiprocessor load it for each other
                    missed = min(missed, footprint * max(1 / self.programs, self.chip.card.processors / self.programs))
                stream.l2_share, stream.missing = min(1, missed / stream.l2_bytes), missed / touched[site]

        l2_bytes, room = self.programs * sum(stream.l2_bytes for stream in streams), USABLE * self.chip.l2_bytes
        dram_bytes = 0 if cached else footprint
        if footprint > room:
            if own * self._programs_until_reuse(sites) > room:  # the data is evicted before its next reader comes
                dram_bytes *= max(1, min(self.waves, own * self.programs / footprint))
            in_use = min(footprint, own * self.together * self.chip.card.processors)
            dram_bytes *= blend(1, sum(distinct.values()) / own, min(1, room / in_use))
        for stream in streams:
            stream.dram_share = min(1, dram_bytes / l2_bytes)
            stream.new_bytes = footprint * stream.l2_bytes / l2_bytes

    def _mean_sectors(self, site: Site) -> float:
        accesses = (access for program in self.sample.programs for access in program.accesses if access.site == site)
        return sum(access.times * len(access.sectors) for access in accesses) / len(self.sample.programs)

    def _programs_with_own_data(self, sites: set[Site]) -> float:
        """If many sampled programs start at the same address, the sample has met every group that shares data."""
        starts = [sectors[0][0] for program in self.sample.programs if (sectors := sectors_of(program, sites))]
        repeating = len(set(starts)) < 0.75 * len(starts)
        return len(set(starts)) * len(self.sample.programs) / len(starts) if repeating else self.programs

    def _programs_until_reuse(self, sites: set[Site]) -> int:
        """Programs start in order, and axis 0 counts fastest."""
        close_up, *neighbours = self.sample.close_ups
        for neighbour, distance in zip(neighbours, (1, self.sample.grid[0]), strict=True):
            if neighbour.ids != close_up.ids and shares_data(close_up, neighbour, sites):
                return distance
        return self.programs

    def _bypasses_l1(self, site: Site) -> bool:
        instructions = self._instructions_of(site)
        return all("BYPASS" in each.opcode for each in instructions) and math.prod(site.shape) > 1

    def fits_l1(self, nbytes: float) -> float:
        """The share of this much data, for each resident program, that stays in L1."""
        return min(1, self.l1_bytes / (nbytes * self.together))


def blend(if_cached: float, if_evicted: float, cached_share: float) -> float:
    return cached_share * if_cached + (1 - cached_share) * if_evicted


def sectors_of(program: Program, sites: set[Site]) -> list[np.ndarray]:
    return [access.sectors for access in program.accesses if access.site in sites]


def new_share(program: Program, sites: set[Site]) -> float:
    """Of the sectors that a program's accesses touch, the share that it had not touched before."""
    sectors = sectors_of(program, sites)
    return len(np.unique(np.concatenate(sectors))) / sum(map(len, sectors)) if sectors else 1


def shares_data(one: Program, other: Program, sites: set[Site]) -> bool:
    ours, theirs = sectors_of(one, sites), sectors_of(other, sites)
    return bool(ours and theirs) and np.isin(ours[0], theirs[0]).mean() > 0.5
