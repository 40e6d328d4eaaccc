"""How often each machine instruction runs, which unit it occupies, and how long one warp takes to get through them."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from hw_kernels.assembly import NO_FLAG, Assembly, Instruction
from hw_kernels.cpu.sampling import Line

Runs = Mapping[Line, float]  # how often the average program runs each line of source

UNITS = {
    "integer": "IADD3 IADD VIADD LOP3 SHF LEA ISETP FSETP SEL FSEL FMNMX IMNMX VIMNMX PRMT F2FP I2FP MOV PLOP3 P2R",
    "multiplier": "IMAD",
    "fp32": "FFMA FADD FMUL HFMA2 HADD2 HMUL2",
    "special": "MUFU I2F F2I F2F FRND POPC FLO",
    "shared": "LDS STS LDSM STSM SHFL ATOMS LDGSTS REDUX",
    "spill": "LDL STL",
    "tensor": "HMMA IMMA QMMA HGMMA IGMMA QGMMA",
    "barrier": "BAR",
}
UNIT_OF = {name: unit for unit, names in UNITS.items() for name in names.split()}
LATENCY = {"shared": 26, "special": 20}  # in cycles
OTHER_LATENCY = 12
GLOBAL_LOADS, COPIES = ("LDG", "ATOMG"), ("LDGSTS", "UTMALDG")


@dataclass
class Loop:
    line: Line
    body: range  # of instructions
    unrolled: int  # the trips in the source that one trip of this loop does


def loops_of(assembly: Assembly) -> list[Loop]:
    """The longest loop comes first. A jump back over a few instructions only waits for something, and is left out."""
    loops = {}
    for end, jump in enumerate(assembly.instructions):
        if jump.loop_start is not None and end - jump.loop_start > 3:
            body = range(jump.loop_start, end + 1)
            loads = [each.line.number for each in assembly.instructions[body.start : end] if each.name == "LDG"]
            copies = [loads.count(line) // max(1, assembly.loads_before_unrolling[line]) for line in set(loads)]
            loops[body.start] = Loop(jump.line, body, max(1, min(copies, default=1)))
    return sorted(loops.values(), key=lambda loop: -len(loop.body))


def executions(assembly: Assembly, runs: Runs) -> list[float]:
    """How often a warp executes each instruction: once for each trip of its loop, unless its line runs less often."""
    instructions, loops = assembly.instructions, loops_of(assembly)
    counts = [1.0] * len(instructions)
    for loop in loops:
        twins = [other for other in loops if other.line == loop.line]
        if loop.unrolled < max(twin.unrolled for twin in twins) or loop.line not in runs:
            continue
        if loop.unrolled > 1:  # the copies of the body that do the left-over trips hardly matter
            lines = {instructions[index].line for index in loop.body if instructions[index].name == "LDG"}
            copies = [index for index, each in enumerate(instructions) if each.name == "LDG" and each.line in lines]
            counts[copies[0] : copies[-1] + 1] = [0] * (copies[-1] + 1 - copies[0])
        trips = runs[loop.line] / loop.unrolled / sum(twin.unrolled == loop.unrolled for twin in twins)
        counts[loop.body.start : loop.body.stop] = [trips] * len(loop.body)

    line_runs = 1.0
    for index, each in enumerate(instructions):
        line_runs = runs.get(each.line, line_runs)  # a line of Triton's own library belongs to the line before it
        counts[index] = min(counts[index], line_runs)
    for index in for_huge_angles(instructions):
        counts[index] = 0
    return counts


def for_huge_angles(instructions: list[Instruction]) -> Iterator[int]:
    """A sine has a slow path that almost never runs. It starts by reading a table of π's digits, and ends in fp64."""
    table = None
    for index, each in enumerate(instructions):
        if each.opcode == "LDG.E.CONSTANT" and table is None:
            table = index
        elif each.name == "DMUL" and table is not None:
            yield from range(table, index + 1)
            table = None


def tensor_flops(instruction: Instruction) -> float:
    """A warp's share of a tensor-core instruction, as the number of 16-bit FLOPs that take the same time."""
    if shape := re.search(r"\.64x(\d+)x", instruction.opcode):
        return 2 * 16 * int(shape[1]) * 16
    return 2 * 16 * 8 * (8 if ".1688." in instruction.opcode and "TF32" not in instruction.opcode else 16)


def shared_passes(instruction: Instruction, bank_conflicts: float) -> float:
    """The passes over shared memory that a warp's instruction needs. One pass moves 128 bytes."""
    if shape := re.search(r"GMMA\.64x(\d+)x", instruction.opcode):
        left_in_registers = re.match(r"R\d+, R\d+", instruction.operands)
        return (int(shape[1]) + (0 if left_in_registers else 64)) / 16
    if instruction.name in ("LDSM", "STSM"):
        return int(instruction.opcode[-1]) if instruction.opcode[-2:] in (".2", ".4") else 1
    if instruction.name == "LDS":  # threads of a warp often read the same words
        return max(1, instruction.width / 8, bank_conflicts)
    return max(1, instruction.width / 4) if UNIT_OF.get(instruction.name) in ("shared", "spill") else 0


@dataclass
class WarpPath:
    """The cycles that one warp takes if it has the multiprocessor to itself."""

    computing: float
    waiting: dict[Line, float]  # for the loads of each line


def path_of(
    assembly: Assembly,
    counts: list[float],
    latencies: Mapping[Line, float],
    spill_latency: float,
    flops_per_cycle: float,
) -> WarpPath:
    """Walk through the instructions as a warp does. `latencies` gives the cycles that each line's loads take."""
    path = WarpPath(0, defaultdict(float))
    now = tensor_free = 0.0
    flags: dict[int, tuple[float, Instruction]] = {}  # when each flag will be raised, and by which instruction
    for each, count in zip(assembly.instructions, counts, strict=True):
        if not count:
            continue
        for flag in [flag for flag in flags if each.waits_for >> flag & 1]:
            ready, source = flags.pop(flag)
            if ready > now and source.name in GLOBAL_LOADS:
                path.waiting[source.line] += count * (ready - now)
            elif ready > now:
                path.computing += count * (ready - now)
            now = max(now, ready)

        cycles = float(max(1, each.stall))
        if each.name.endswith("GMMA"):  # the warp goes on while the tensor cores work
            tensor_free = max(now, tensor_free) + 4 * tensor_flops(each) / flops_per_cycle
        elif each.opcode.startswith("WARPGROUP.DEPBAR") and each.operands.endswith("0x0"):
            cycles += max(0, tensor_free - now)
        if each.sets != NO_FLAG:
            latency = spill_latency if each.name == "LDL" else LATENCY.get(UNIT_OF.get(each.name, ""), OTHER_LATENCY)
            ready = now + (latencies.get(each.line, latency) if each.name in GLOBAL_LOADS else latency)
            flags[each.sets] = max(flags.get(each.sets, (0, each)), (ready, each), key=lambda pair: pair[0])
        now += cycles
        path.computing += count * cycles
    return path


def copy_rounds(assembly: Assembly, counts: list[float]) -> dict[Line, float]:
    """The round trips to memory that a warp's asynchronous copies need, one after another, by line.

    A pipelined loop starts the copies for its first trips before it begins, and then stays that many trips ahead.
    """
    by_line = defaultdict[Line, list[float]](list)
    for each, count in zip(assembly.instructions, counts, strict=True):
        if each.name in COPIES:
            by_line[each.line].append(count)
    rounds = {}
    for line, copies in by_line.items():
        trips = max(copies)
        in_the_loop = copies.count(trips)
        rounds[line] = trips / max(1, (len(copies) - in_the_loop) / in_the_loop)
    return rounds
