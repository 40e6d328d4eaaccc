"""A small worked case for each first step. A trace yields its question, and then the lines of its answer."""

import math
from collections.abc import Callable, Iterator
from statistics import mean, median

from hw_course.teach.device import Gpu, bf16, empty, launch, load


def programs() -> Iterator[str]:
    x, out, lines = [3, 1, 4, 2], empty(4), []
    yield (
        f"Four programs each run out[program_id] = 10 * x[program_id], with x = {x}.\n"
        "What is `out` at the end? Does it matter which program goes first?"
    )

    def kernel(program_id: int) -> None:
        out[program_id] = 10 * x[program_id]
        lines.append(f"program {program_id} reads {x[program_id]}   out = {out}")

    launch(kernel, len(x))
    yield from lines
    yield "Each program has an element of its own, so any order gives the same list."


def masks() -> Iterator[str]:
    x, block = list(range(10, 17)), 3
    yield (
        f"x = {x} is cut into blocks of {block}.\n"
        "How many programs are needed? What are the last one's offsets and mask?"
    )
    for program_id in range(math.ceil(len(x) / block)):
        offsets = [program_id * block + i for i in range(block)]
        mask = [offset < len(x) for offset in offsets]
        yield f"program {program_id}   offsets {offsets}   mask {mask!s:<22} loads {load(x, offsets, mask)}"
    yield "Where the mask is false nothing is read, and a 0 stands in."


def strides() -> Iterator[str]:
    storage = list("abcdef")
    yield (
        f"The storage is {' '.join(storage)}. A view of it has shape (3, 2) and strides (1, 3).\n"
        "What are its three rows?"
    )
    for row in range(3):
        offsets = [row * 1 + column * 3 for column in range(2)]
        sums = (f"{row}*1 + {column}*3 = {offset}" for column, offset in enumerate(offsets))
        yield f"row {row}   offsets {', '.join(sums)}   holds {' '.join(load(storage, offsets))}"
    yield "These are the columns of the table a b c / d e f, and nothing was copied."


def reductions() -> Iterator[str]:
    values = [3, 1, 4, 1, 5, 9]
    yield (
        f"{values} is summed by adding neighbours in pairs, round after round.\n"
        "How many rounds does it take? What happens to a value with no partner?"
    )
    while len(values) > 1:
        padded = values + [0] * (len(values) % 2)
        pairs = list(zip(padded[::2], padded[1::2], strict=True))
        values = [left + right for left, right in pairs]
        yield f"{'   '.join(f'{left} + {right}' for left, right in pairs):<22} gives {values}"
    yield "A value with no partner is paired with 0, which leaves a sum as it is."


def stable_softmax() -> Iterator[str]:
    rows = [5, 5, 6], [-901, -901, -900]
    yield f"Take the softmax of {rows[0]}, and of {rows[1]}.\nWhich gives the larger share to its last score?"
    for scores in rows:
        shifted = [score - max(scores) for score in scores]
        powers = [math.exp(each) for each in shifted]
        shares = [each / sum(powers) for each in powers]
        yield f"{scores!s:<18}   minus the largest {shifted}   exp {rounded(powers)}   shares {rounded(shares)}"
    yield "Neither: only the gaps between the scores matter."


def residual_norm() -> Iterator[str]:
    x, residual = [1, 3, -2, 0], [0, 2, -1, 1]
    yield (
        f"Add x = {x} to residual = {residual}, and divide by the root mean square.\n"
        "What is the divisor? What comes out?"
    )
    h = [a + b for a, b in zip(x, residual, strict=True)]
    squares = [each * each for each in h]
    root = math.sqrt(mean(squares))
    yield f"added     {h}"
    yield f"squared   {squares}, with mean {mean(squares)} and root {root:g}"
    yield f"divided   {rounded([each / root for each in h])}"
    yield f"in bf16   {rounded([bf16(each / root) for each in h])}"
    yield "Rounding once, at the end, moves only the third digit or so."


def tiled_matmul() -> Iterator[str]:
    a, b = [[1, 2, 3, 4], [0, 1, 0, 1]], [[1, 0], [0, 1], [1, 1], [2, 0]]
    yield (
        f"One program multiplies a = {a} by b = {b}, in 2 by 2 tiles.\n"
        "How many steps does it take? What does its accumulator hold after the first?"
    )
    total = [[0, 0], [0, 0]]
    for start in range(0, len(b), 2):
        left, right = [row[start : start + 2] for row in a], b[start : start + 2]
        total = [[total[i][j] + sum(left[i][k] * right[k][j] for k in range(2)) for j in range(2)] for i in range(2)]
        yield f"add {left} times {right}   accumulator {total}"
    yield "Only after the last step is the accumulator stored."


def measuring() -> Iterator[str]:
    gpu, times = Gpu([2, 2, 2, 9, 2]), []
    yield (
        "A kernel takes about 2 ms on a pretend GPU. The host launches it and waits for it, five times.\n"
        "What does a stopwatch show when each launch returns, and when each wait does?"
    )
    for run in range(5):
        start = gpu.clock()
        gpu.launch()
        launched = 1000 * (gpu.clock() - start)
        gpu.wait()
        times.append(1000 * (gpu.clock() - start))
        yield f"run {run}   after the launch {launched:6.2f} ms   after the wait {times[-1]:6.2f} ms"
    yield "Run 0 had to compile, and run 3 was disturbed."
    yield f"The mean is {mean(times):.1f} ms; the median, {median(times):.1f} ms."


def rounded(values: list[float]) -> list[float]:
    return [round(value, 3) for value in values]


TRACES: dict[str, Callable[[], Iterator[str]]] = {
    trace.__name__: trace
    for trace in (programs, masks, strides, reductions, stable_softmax, residual_norm, tiled_matmul, measuring)
}
