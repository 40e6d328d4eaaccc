"""Name what limits a launch, by asking the model how much faster the launch would be without each fault."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

from hw_course.profile.chips import Chip
from hw_course.profile.model import COSTS, launch_us, part_times, time_us, unit_cycles
from hw_course.profile.traffic import LaunchTraffic, Stream
from hw_course.profile.work import DRAM_LATENCY, LaunchWork, Lines
from hw_course.reports.units import counted, size
from hw_kernels.cpu.sampling import SECTOR, Line

BANDWIDTH, ARITHMETIC, LAUNCHES = "bandwidth", "arithmetic", "launches"
UNCOALESCED, RE_READ, SPILLS, NO_TENSOR_CORES = "uncoalesced access", "re-read data", "spills", "no tensor cores"
FEW_PROGRAMS, LITTLE_WORK = "too few programs", "too little work in a program"

WORTH_NAMING = 1.2  # a fault is the limit only if the launch would be this many times faster without it
THREAD_BYTES = 32  # that each thread should have on the way at once
MATMUL_INTENSITY = 16  # multiplications for each distinct byte. Only a matrix product has so many.


@dataclass(frozen=True)
class Diagnosis:
    limit: str
    seen: str
    remedy: str
    line: Line | None
    stream: Stream | None  # the access that is worth drawing
    without: LaunchWork  # the launch's work after the remedy


class LimitFinder:
    def __init__(self, work: LaunchWork, lines: Lines, traffic: LaunchTraffic, chip: Chip) -> None:
        self.work, self.lines, self.traffic, self.chip = work, lines, traffic, chip
        self.heaviest = max(traffic.streams, key=lambda stream: stream.l2_bytes, default=None)

    def diagnosis(self) -> Diagnosis:
        """Small tiles also cause re-reading and waiting. So a fault that is earlier in the list wins a close call."""
        now = time_us(self.work, self.chip)
        # Smaller blocks fix spills, and also give the launch more programs. An old card's products always spill.
        for fault in [*(self.no_tensor_cores() if self.chip.card.capability < 80 else ()), *self.spills()]:
            if now / time_us(fault.without, self.chip) >= WORTH_NAMING:
                return fault
        faults = [
            *self.no_tensor_cores(),
            *self.uncoalesced(),
            *self.few_programs(),
            *self.re_read(),
            *self.little_work(),
        ]
        gains = [now / time_us(fault.without, self.chip) for fault in faults]
        enough = max(WORTH_NAMING, max(gains, default=1) ** 0.6)
        return (
            next((fault for fault, gain in zip(faults, gains, strict=True) if gain >= enough), None) or self.ceiling()
        )

    def spills(self) -> Iterator[Diagnosis]:
        work, assembly = self.work, self.traffic.assembly
        if spilled := work.instructions.get("spill"):
            kept = 1 - spilled / sum(work.instructions.values())
            instructions = work.instructions | {"spill": 0}
            yield Diagnosis(
                SPILLS,
                f"A thread's values do not fit in the {assembly.registers} registers that the compiler gave it, "
                f"so each thread keeps {size(assembly.spilled_bytes)} in memory.",
                "Use smaller blocks or more warps, so that each thread holds fewer values.",
                self.lines.spills,
                self.heaviest,
                replace(work, spill_passes=0, instructions=instructions, computing=work.computing * kept**2),
            )

    def no_tensor_cores(self) -> Iterator[Diagnosis]:
        work, programs = self.work, self.traffic.sample.programs
        in_dots = sum(program.dot_flops for program in programs) / len(programs)
        distinct = work.programs * sum(each.new_bytes for each in self.traffic.streams)
        flops = 2 * 32 * work.warps * work.instructions.get("fp32", 0)
        if in_dots > 2.5 * work.tensor_flops or (in_dots and flops > in_dots / 4):
            seen = "A `tl.dot` runs on the ordinary fp32 units, not on the tensor cores."
            remedy = 'Give `tl.dot` its blocks in 16 bits, and leave out `input_precision="ieee"`.'
            if self.chip.card.capability < 80:
                remedy = f"Triton does not use the tensor cores of the {self.chip.card.name}. Use a newer card."
        elif (
            not in_dots
            and self._accessed() * work.busy_programs > 4 * distinct  # a product uses each input many times
            and flops * work.busy_programs > 2 * MATMUL_INTENSITY * distinct
            and (work.instructions.get("special", 0) < work.instructions["fp32"] / 16)
        ):
            seen = "The kernel multiplies and adds on the ordinary fp32 units. Tensor cores are over ten times faster."
            remedy = "Give each program a tile of at least 16 × 16 outputs, and multiply its blocks with `tl.dot`."
        else:
            return
        without = replace(less_busy(work, 8), tensor_flops=max(in_dots, flops))
        yield Diagnosis(NO_TENSOR_CORES, seen, remedy, self.lines.arithmetic, self.heaviest, without)

    def uncoalesced(self) -> Iterator[Diagnosis]:
        work, streams = self.work, self.traffic.streams
        scattered = [
            each for each in streams if each.scatter >= 3 and each.requests.nbytes < 48 * each.requests.cache_lines
        ]
        if not scattered:
            return
        worst = max(scattered, key=lambda each: each.requests.cache_lines)
        asked = lambda loads: (
            work.programs
            * sum(min(each.l2_bytes, each.requests.nbytes) for each in streams if (each.site.kind == "load") == loads)
        )
        without = replace(
            work,
            l1_passes=work.least_l1_passes,
            l2_read=asked(True),
            l2_written=asked(False),
            l2_lines=(asked(True) + asked(False)) / 4 / SECTOR,
            dram_read=min(work.dram_read, asked(True)),
            dram_written=min(work.dram_written, asked(False)),
        )
        verb = "reads" if worst.site.kind == "load" else "writes"
        yield Diagnosis(
            UNCOALESCED,
            f"A warp {verb} {size(worst.requests.nbytes / worst.requests.number)} of {worst.site.tensor} from "
            f"{worst.requests.cache_lines / worst.requests.number:.0f} different cache lines of 128 bytes.",
            f"Make the block at least 64 elements long along the axis of {worst.site.tensor} whose stride is 1.",
            worst.site.line,
            worst,
            without,
        )

    def few_programs(self) -> Iterator[Diagnosis]:
        work, processors = self.work, self.chip.card.processors
        pieces = min(processors * min(work.resident, 4) / work.busy_programs, self._accessed() / 4096)
        if pieces >= 1.5 and work.busy_programs < 2 * processors:
            without = replace(less_busy(work, pieces), busy_programs=work.busy_programs * pieces, longest=1)
            yield Diagnosis(
                FEW_PROGRAMS,
                f"The launch has work for only {counted(round(work.busy_programs), 'program')}. "
                f"The card has {processors} multiprocessors, and each needs several programs, "
                "so that some can work while others wait.",
                f"Split the work among about {round(without.busy_programs, -1):,.0f} programs. "
                "Use smaller tiles, or split the loop and add up the parts afterwards.",
                self.heaviest.site.line if self.heaviest else None,
                self.heaviest,
                replace(without, tensor_flops=work.tensor_flops / pieces),
            )

    def re_read(self) -> Iterator[Diagnosis]:
        work, streams = self.work, self.traffic.streams
        worst = max(streams, key=lambda each: each.l2_bytes - each.new_bytes, default=None)
        if worst is None or (times := worst.l2_bytes / worst.new_bytes) < 1.5:
            return
        again = sum(each.l2_bytes - each.new_bytes for each in streams) / sum(each.l2_bytes for each in streams)
        kept = 1 - min(0.5, again)  # of the traffic, if no tile grows to more than twice its sides
        without = replace(
            less_busy(work, 1 / kept),
            l2_read=work.l2_read * kept,
            l2_lines=work.l2_lines * kept,
            dram_read=min(work.dram_read, work.footprint),
        )
        if worst.site.kind == "atomic":
            seen = f"Atomics update each part of {worst.site.tensor} about {times:,.0f} times, and must take turns."
            remedy = "Let each program add up twice as much before its atomic."
            without = replace(
                without,
                programs=work.programs / 2,
                atomic_sectors=work.atomic_sectors / 2,
                atomic_queue=work.atomic_queue / 2,
            )
            yield Diagnosis(LITTLE_WORK, seen, remedy, worst.site.line, worst, without)
        elif worst.site.kind == "load" and again >= 1 / 3 and self._is_bound_by_bytes():
            yield Diagnosis(
                RE_READ,
                f"The launch reads each byte of {worst.site.tensor} about {times:,.0f} times.",
                "Use a larger tile, so that each loaded block serves more outputs. Add warps if that tile spills."
                if work.tensor_flops
                else f"Load each part of {worst.site.tensor} fewer times, and use each load for more outputs.",
                worst.site.line,
                worst,
                without,
            )

    def little_work(self) -> Iterator[Diagnosis]:
        work, stream = self.work, self.heaviest
        if stream is None:
            return
        per_thread = stream.block_bytes / (32 * work.warps)
        larger = min(8, max(2, THREAD_BYTES / per_thread))
        if stream.times >= 2 * larger:  # the same programs, with fewer and larger trips
            without = replace(work, waiting=work.waiting / larger, copying=work.copying / larger)
            remedy = f"Make the loop's block {larger:.0f} times larger, or pipeline the loop with `num_stages`."
        elif per_thread <= THREAD_BYTES and work.programs >= larger * self.chip.card.processors:
            without = replace(work, programs=work.programs / larger, waiting=work.waiting / larger)
            remedy = f"Give each program {larger:.0f} times as many elements, and launch fewer programs."
        else:
            return
        if per_thread < THREAD_BYTES / 2:  # most instructions then work out addresses and masks
            without = replace(less_busy(without, larger / 2), waiting=without.waiting, copying=without.copying)
        yield Diagnosis(
            LITTLE_WORK,
            f"Each of {counted(round(work.programs), 'program')} moves only {size(stream.block_bytes)} "
            f"of {stream.site.tensor} at a time, and then waits for memory.",
            remedy,
            stream.site.line,
            stream,
            without,
        )

    def ceiling(self) -> Diagnosis:
        """The launch has no fault worth naming, so one of the card's own limits decides."""
        work, times = self.work, part_times(self.work, self.chip)
        waiting_us = (COSTS.program + min(work.waiting, 2 * DRAM_LATENCY)) / self.chip.megahertz
        if launch_us(work) + waiting_us > max(times["DRAM"], times["multiprocessors"] - waiting_us):
            return Diagnosis(
                LAUNCHES,
                "The kernel has so little to do that starting it takes most of the time.",
                "Fuse this work into the kernel before it or after it.",
                None,
                self.heaviest,
                replace(work, dependent=True),
            )
        if times["DRAM"] > 0.6 * max(times.values()) or not self._computes_much():
            return Diagnosis(
                BANDWIDTH,
                f"The kernel moves {size(work.dram_read + work.dram_written)} to and from DRAM.",
                "Little is left to gain here. Move fewer bytes: fuse this op with the next, or use a smaller type.",
                self.heaviest.site.line if self.heaviest else None,
                self.heaviest,
                replace(less_busy(work, 4), dram_read=min(work.dram_read, work.footprint)),
            )
        if work.tensor_flops:
            seen = "The tensor cores, and the instructions that feed them, take most of the time."
            remedy = "Move masks and address arithmetic out of the loop, and let `hw sweep` try other tiles."
        else:
            seen = f"Each thread executes {sum(work.instructions.values()):,.0f} instructions."
            remedy = "Compute less for each element. Move divisions, exponentials and reductions out of loops."
        return Diagnosis(ARITHMETIC, seen, remedy, self.lines.arithmetic, self.heaviest, less_busy(work, 2))

    def _accessed(self) -> float:
        """The bytes that one busy program loads and stores."""
        return sum(each.requests.nbytes for each in self.traffic.streams) * self.work.programs / self.work.busy_programs

    def _is_bound_by_bytes(self) -> bool:
        """Each byte that a tile loads again also goes through shared memory again."""
        times, units = part_times(self.work, self.chip), unit_cycles(self.work, self.chip, COSTS)
        feeding_small_tiles = 0 < 5 * units["tensor cores"] < units["L1"]
        return feeding_small_tiles or max(times["L2"], times["DRAM"]) > 0.5 * max(times.values())

    def _computes_much(self) -> bool:
        return self.work.computing > self.work.waiting / self.work.resident


def less_busy(work: LaunchWork, factor: float) -> LaunchWork:
    """The same launch, where each program needs this many times fewer instructions and round trips."""
    return replace(
        work,
        instructions={unit: count / factor for unit, count in work.instructions.items()},
        shared_passes=work.shared_passes / factor,
        spill_passes=work.spill_passes / factor,
        l1_passes=work.l1_passes / factor,
        computing=work.computing / factor,
        waiting=max(work.waiting / factor, min(work.waiting, DRAM_LATENCY)),
        copying=work.copying / factor,
    )
