"""Each first step's cases, from small to large, and its formula, which is written without a kernel."""

from collections.abc import Callable
from functools import reduce
from math import ceil, exp, inf, sqrt
from operator import add, mul
from statistics import fmean, median

from hw_course.teach import mistakes
from hw_course.teach.device import Gpu, bf16
from hw_course.teach.mistakes import empty_output, missing_masks
from hw_course.teach.result import NamedArguments, Numbers, StepCases


def jumble(count: int) -> Numbers:
    """Small whole numbers with no obvious pattern. They are the same on every machine."""
    return [(7 * i * i + 3 * i) % 19 - 9 for i in range(count)]


def rows_of(table: Numbers, width: int) -> list[Numbers]:
    return [table[start : start + width] for start in range(0, len(table), width)]


def copy_of_view(storage: Numbers, shape: tuple[int, int], steps: tuple[int, int], start: int) -> Numbers:
    return [storage[start + i * steps[0] + j * steps[1]] for i in range(shape[0]) for j in range(shape[1])]


def softmax(x: Numbers, width: int, block: int, padding: float = -inf) -> Numbers:
    shares = []
    for row in rows_of(x, width):
        padded = row + [padding] * (block - width)
        powers = [exp(score - max(padded)) for score in padded]
        shares += [power / sum(powers) for power in powers[:width]]
    return shares


def residual_norm(
    x: Numbers, residual: Numbers, gain: Numbers, eps: float, block: int, mean: Callable[[Numbers], float] = fmean
) -> Numbers:
    results = []
    for h in rows_of(list(map(add, x, residual)), len(gain)):
        root = sqrt(mean([value * value for value in h]) + eps)
        results += [bf16(value / root * g) for value, g in zip(h, gain, strict=True)]
    return results


def matmul(a: Numbers, b: Numbers, m: int, k: int, n: int, size: int, along_k: slice = slice(None)) -> Numbers:
    return [sum(map(mul, row[along_k], b[j::n][along_k])) for row in rows_of(a, k) for j in range(n)]


def speed(gpu: Gpu, repeats: int, bytes_moved: int) -> Numbers:
    return [median(gpu.milliseconds), bytes_moved / median(gpu.milliseconds) / 1e6]


def view(size: int, shape: tuple[int, int], steps: tuple[int, int], start: int = 0) -> NamedArguments:
    return {"storage": list(range(10, 10 + size)), "shape": shape, "steps": steps, "start": start}


def norm(x: Numbers, residual: Numbers, gain: Numbers, block: int, eps: float = 1e-6) -> NamedArguments:
    return {"x": x, "residual": residual, "gain": gain, "eps": eps, "block": block}


def product(m: int, k: int, n: int, size: int) -> NamedArguments:
    return {"a": list(range(1, m * k + 1)), "b": jumble(k * n), "m": m, "k": k, "n": n, "size": size}


STEPS = {
    "programs": StepCases(
        lambda x: [x[i + 1] - x[i] for i in range(len(x) - 1)],
        {"four elements": {"x": [1, 4, 9, 7]}, "two elements": {"x": [5, 3]}, "long": {"x": jumble(50)}},
        [mistakes.programs],
        grid=lambda x: len(x) - 1,
    ),
    "masks": StepCases(
        lambda x, factor, block: [factor * value for value in x],
        {
            "one block": {"x": [1, 2, 3, 4], "factor": 10, "block": 4},
            "two blocks": {"x": [1, 2, 3, 4, 5, 6], "factor": 10, "block": 3},
            "a block and a bit": {"x": [1, 2, 3, 4, 5, 6], "factor": 10, "block": 4},
            "less than a block": {"x": [7], "factor": -2, "block": 8},
            "small blocks": {"x": [1, 2, 3, 4, 5, 6, 7], "factor": 3, "block": 2},
            "long": {"x": jumble(101), "factor": 0.5, "block": 16},
        },
        [mistakes.masks, missing_masks, empty_output],
        grid=lambda x, factor, block: ceil(len(x) / block),
    ),
    "strides": StepCases(
        copy_of_view,
        {
            "contiguous": view(4, (2, 2), (2, 1)),
            "a corner": view(12, (2, 2), (4, 1), start=6),
            "rows for columns": view(6, (3, 2), (1, 3)),
            "every other column": view(12, (2, 3), (6, 2)),
            "one row, repeated": view(3, (4, 3), (0, 1)),
        },
        [mistakes.strides, empty_output],
    ),
    "reductions": StepCases(
        lambda x, combine, identity: reduce(combine, x),
        {
            "a sum of four": {"x": [1, 20, 300, 4000], "combine": add, "identity": 0},
            "a sum of five": {"x": [1, 20, 300, 4000, 50000], "combine": add, "identity": 0},
            "the largest": {"x": [3, 9, 4, 1], "combine": max, "identity": -inf},
            "all below zero": {"x": [-5, -2, -7], "combine": max, "identity": -inf},
            "a product": {"x": [2, 3, 1, 5, 2, 7], "combine": mul, "identity": 1},
            "long": {"x": jumble(101), "combine": add, "identity": 0},
        },
        [mistakes.reductions],
    ),
    "stable_softmax": StepCases(
        softmax,
        {
            "a full block": {"x": [0, 1, 2, 3], "width": 4, "block": 4},
            "short rows": {"x": [0, 1, 2, -1, -1, -1], "width": 3, "block": 4},
            "large scores": {"x": [1000, 1001], "width": 2, "block": 2},
            "very low scores": {"x": [-1000, -1001], "width": 2, "block": 2},
            "rows far apart": {"x": [900, 0, -900, -901], "width": 2, "block": 2},
            "long": {"x": jumble(111), "width": 37, "block": 64},
        },
        [mistakes.stable_softmax, missing_masks, empty_output],
    ),
    "residual_norm": StepCases(
        residual_norm,
        {
            "a full block": norm([1, 2, -2, 0], [1, 2, -1, 1], [1, 1, 1, 1], block=4),
            "a short row": norm([1, 2, 3], [1, 0, 1], [1, 1, 1], block=4),
            "two rows, with gains": norm([1, 2, 3, 0, -4, 1], [1, 0, 1, 2, 1, 0], [1, 2, 3], block=4),
            "all zeros": norm([0, 0], [0, 0], [1, 1], block=2),
            "a large eps": norm([1, 2], [0, 1], [1, 1], block=2, eps=4),
            "a long row": norm([1] * 1000, [0] * 1000, [1] * 1000, block=1024),
            "fractions": norm([bf16(value / 7) for value in jumble(48)], jumble(49)[1:], [1.5] * 24, block=32),
        },
        [mistakes.residual_norm, missing_masks, empty_output],
    ),
    "tiled_matmul": StepCases(
        matmul,
        {
            "one tile": product(2, 2, 2, size=2),
            "two steps": product(2, 4, 2, size=2),
            "a step and a bit": product(2, 3, 2, size=2),
            "four programs": product(4, 2, 4, size=2),
            "nothing fits": product(7, 10, 5, size=4),
        },
        [mistakes.tiled_matmul],
    ),
    "measuring": StepCases(
        speed,
        {
            "one run": {"gpu": Gpu([2]), "repeats": 1, "bytes_moved": 4_000_000_000},
            "one run is disturbed": {"gpu": Gpu([3, 2, 40, 4, 5]), "repeats": 5, "bytes_moved": 1_000_000},
            "a quick kernel": {"gpu": Gpu([0.2, 0.3, 0.1]), "repeats": 3, "bytes_moved": 50_000_000},
        },
        [mistakes.measuring],
    ),
}
