"""Read what the compiler made of a kernel: its machine instructions, and which thread holds which element."""

import re
import subprocess
from collections import Counter
from dataclasses import dataclass
from tempfile import NamedTemporaryFile
from typing import NamedTuple

from triton import knobs
from triton.compiler import CompiledKernel

from hw_kernels.cpu.compiler import registers_and_spills
from hw_kernels.cpu.sampling import Line

NO_FLAG = 7

SASS = re.compile(
    r'File "(?P<file>[^"]+)", line (?P<number>\d+)'
    r"|^(?P<label>\.L\w+):"
    r"|/\*[0-9a-f]+\*/\s+(?:@\S+\s+)?(?P<opcode>[\w.]+)(?P<operands>[^;]*);[^\n]*\n\s*/\* (?P<bits>0x[0-9a-f]+)",
    re.MULTILINE,
)
ACCESS = re.compile(
    r"(?:tt\.(load|store|atomic)\w*|async_copy_global_to_local) "
    r".*?tensor<([\dx]+)x!tt\.ptr<[^>]+>, (#blocked\d*)>.* loc\((#loc\d*)\)"
)
PLAIN_OPERAND = re.compile(r"local_load .*?, (#shared\d*),.* -> .*opIdx = (\d), parent = (#blocked\d*)")


class Instruction(NamedTuple):
    """One SASS instruction. A GPU does not track dependencies itself, so the compiler writes them into each one."""

    opcode: str  # such as LDG.E.128
    operands: str
    line: Line
    stall: int  # the cycles before the warp's next instruction may start
    sets: int  # the flag that is raised when this instruction's result is ready, or NO_FLAG
    waits_for: int  # one bit for each flag that must be raised first
    loop_start: int | None  # if this instruction jumps back, the index of the instruction that it jumps to

    @property
    def name(self) -> str:
        return self.opcode.partition(".")[0]

    @property
    def width(self) -> int:
        """The bytes that a load or a store moves for each thread."""
        if vector := re.search(r"F(16|32)x(\d)", self.opcode):  # an atomic on several floats
            return int(vector[1]) * int(vector[2]) // 8
        bits = re.search(r"\.[US]?(8|16|64|128)\b", self.opcode)
        return int(bits[1]) // 8 if bits else 4


class Layout(NamedTuple):
    """How a block is dealt out to threads. Each field has one number for each axis."""

    per_thread: list[int]
    threads: list[int]  # in a warp
    warps: list[int]
    order: list[int]  # the axes, from the fastest to the slowest


# By a line, a kind of access, and a block's shape. One line may hold several such accesses.
Layouts = dict[tuple[Line, str, tuple[int, ...]], list[Layout]]


@dataclass(frozen=True)
class Assembly:
    name: str
    warps: int
    registers: int
    spilled_bytes: int
    shared_bytes: int
    instructions: list[Instruction]
    layouts: Layouts
    loads_before_unrolling: Counter[int]  # by line number
    bank_conflicts: float  # the passes that a read of shared memory takes in a `tl.dot` without tensor cores, or 0


def read_assembly(kernel: CompiledKernel) -> Assembly:
    return Assembly(
        kernel.name,
        kernel.metadata.num_warps,
        *registers_and_spills(kernel),
        kernel.metadata.shared,
        instructions_in(kernel.asm["cubin"]),
        layouts_in(kernel.asm["ttgir"]),
        loads_in(kernel.asm["ptx"]),
        bank_conflicts_in(kernel.asm["ttgir"]),
    )


def instructions_in(cubin: bytes) -> list[Instruction]:
    """The code after the last EXIT is left out. It holds rare paths, such as the slow way to divide."""
    with NamedTemporaryFile(suffix=".cubin") as file:
        file.write(cubin)
        file.flush()
        command = [knobs.nvidia.nvdisasm.path, "-c", "-g", "-hex", "-ndf", file.name]
        text = subprocess.check_output(command, text=True, stderr=subprocess.DEVNULL)

    instructions, labels, line = list[Instruction](), dict[str, int](), Line("", 0)
    for found in SASS.finditer(text):
        if found["file"]:
            line = Line(found["file"], int(found["number"]))
        elif found["label"]:
            labels[found["label"]] = len(instructions)
        else:
            bits, operands = int(found["bits"], 16), found["operands"].strip()
            start = labels.get(operands.rpartition("(")[2].rstrip(")")) if found["opcode"].startswith("BRA") else None
            stall, sets, waits_for = bits >> 41 & 15, bits >> 46 & 7, bits >> 52 & 63
            instructions.append(Instruction(found["opcode"], operands, line, stall, sets, waits_for, start))
    end = 1 + max(index for index, each in enumerate(instructions) if each.name == "EXIT")
    return instructions[: end + 1 if instructions[end].name == "BRA" else end]  # a last loop may exit before its jump


def definitions_in(ttgir: str) -> dict[str, str]:
    """TTGIR is the code after Triton has chosen its layouts. It gives each layout and each location a short name."""
    return dict(re.findall(r"^(#\w+) = (.*)", ttgir, re.MULTILINE))


def lists_in(definition: str) -> list[list[int]]:
    return [list(map(int, numbers.split(","))) for numbers in re.findall(r"\[([\d, ]+)\]", definition)]


def bank_conflicts_in(ttgir: str) -> float:
    """If an operand is stored along K, all its rows start in one bank. Threads with different rows then take turns."""
    defined, passes = definitions_in(ttgir), []
    for shared, side, blocked in PLAIN_OPERAND.findall(ttgir):
        threads, order = lists_in(defined[blocked])[1], lists_in(defined[shared])[:1]
        rows, depth = (-2, len(threads) - 1) if side == "0" else (-1, len(threads) - 2)
        passes.append(threads[rows] if order and order[0][0] == depth else 2)
    return sum(passes) / len(passes) if passes else 0


def layouts_in(ttgir: str) -> Layouts:
    defined = definitions_in(ttgir)

    def line_of(location: str) -> Line:
        """A location either names a line, or wraps other locations, of which the first is the innermost."""
        if place := re.match(r'loc\("([^"]+)":(\d+)', defined[location]):
            return Line(place[1], int(place[2]))
        inner = re.search(r"#loc\d*", defined[location])
        return line_of(inner[0]) if inner else Line("", 0)

    layouts: Layouts = {}
    for kind, shape, name, location in ACCESS.findall(ttgir):
        key = line_of(location), kind or "load", tuple(map(int, shape.split("x")))
        layouts.setdefault(key, []).append(Layout(*lists_in(defined[name])[:4]))
    return layouts


def loads_in(ptx: str) -> Counter[int]:
    """PTX is the code before the last compiler, ptxas, has unrolled its loops."""
    loads, number = Counter[int](), 0
    for line_number, load in re.findall(r"\.loc\s+\d+ (\d+)|(ld\.global)", ptx):
        number = int(line_number or number)
        loads[number] += bool(load)
    return loads
