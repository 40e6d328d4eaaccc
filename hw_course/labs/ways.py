"""The ways that each lab compares."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor

from hw_course.bench.ops import pytorchs
from hw_course.cases import TABLE, Case
from hw_course.cases.attention import ENCODER
from hw_course.cases.judge import bound
from hw_course.labs import slow_matmuls
from hw_course.labs.experiment import Way
from hw_course.reports.units import counted
from hw_kernels.cards import assume, card_of, installed_card
from hw_kernels.languages import LANGUAGES
from hw_kernels.plan import UNFUSED, Plan, Slot
from hw_kernels.tuned.common import tables
from scratch_reference import Op

SIDE = 4096
ITEM = 2  # bytes, in 16 bits


def matmul(device: torch.device) -> list[Way]:
    """A persistent rung is left out on a GPU for which we have no descriptor kernel."""

    def rung(name: str, run: Op, tile: tuple[int, ...] = ()) -> Way:
        nbytes = bytes_in_tiles(SIDE, SIDE, SIDE, *tile[:2]) if tile else None
        return Way(name, "linear", Case(name, M=SIDE, N=SIDE, K=SIDE), run, nbytes=nbytes, flops=2 * SIDE**3)

    tuned, small = bound("linear", "tuned"), (slow_matmuls.TILE,) * 2
    persistent = rung("persistent", tuned, tables.tma_tile(SIDE, SIDE, SIDE))
    return [
        rung("naive", slow_matmuls.naive, (1, 1)),
        rung("tiled", slow_matmuls.tiled, small),
        rung("tensor cores", bound("linear", "example"), small),
        rung("larger tiles", portable(tuned), tables.matmul_tile(SIDE, SIDE, SIDE, ITEM)),
        *([persistent] if device.type == "cpu" or installed_card(device).tma else []),
        rung("cuBLAS", pytorchs("linear")),
    ]


def bytes_in_tiles(M: int, N: int, K: int, tile_m: int, tile_n: int) -> int:
    """x is loaded once for each column of tiles, the weight once for each row of them, and the output stored once."""
    return ITEM * (M * K * (N // tile_n) + N * K * (M // tile_m) + M * N)


def fusion(device: torch.device) -> list[Way]:
    jobs = {
        "linear_gelu, 24,000 rows": ("linear_gelu", Case("", M=24000, N=5120, K=1280), 1),
        "attention, 1,500 keys": ("attention", ENCODER, 4),
        "norm_linear, 1 row": ("norm_linear", Case("", M=1, N=2048, K=1024), 200),
    }
    return [
        Way(f"{name}, {how}", op, case, bound(op, plan), *boundaries(op, case, plan), calls=calls)
        for name, (op, case, calls) in jobs.items()
        for how, plan in (("apart", f"tuned,{op}=torch"), ("fused", "tuned"))
    ]


def boundaries(op: str, case: Case, plan: str) -> tuple[int, int]:
    """How many kernels the plan launches, and the bytes of all the tensors that go into and out of them."""
    sizes = []
    slots = Plan(plan).bind("decoder.0", [op]).slots
    launched = {op} if slots[op].backend != UNFUSED else slots.keys() - {op}

    def watcher(slot: Slot, part: Op) -> Op:
        def sized(*args: Any) -> Any:
            result = part(*args)
            sizes.append(sum(x.nbytes for x in (*args, result) if isinstance(x, Tensor)))
            return result

        return sized if slot.op in launched else part

    shapes = (x.to("meta") if isinstance(x, Tensor) else x for x in TABLE[op].blank_arguments(case, torch.bfloat16))
    Plan("torch", watcher).bind("decoder.0", [op]).functions[op](*shapes)
    return len(sizes), sum(sizes)


def launches(device: torch.device) -> list[Way]:
    """One norm after another, on ever more rows. Dependent launch is left out on a GPU that lacks it."""
    norm, ways = bound("rms_norm", "tuned"), []
    for rows, calls in ((1, 200), (1024, 50), (32768, 10)):
        case = Case("", shape=(rows, 2048))
        way = Way("", "rms_norm", case, portable(norm), *boundaries("rms_norm", case, "tuned"), calls=calls)
        size = counted(rows, "row")
        ways += [replace(way, name=f"{size}, from Python", graphed=False), replace(way, name=f"{size}, in a graph")]
        if rows == 1 and (device.type == "cpu" or installed_card(device).dependent_launch):
            ways.append(replace(way, name=f"{size}, in a graph, overlapped", run=norm))
    return ways


def languages(device: torch.device) -> list[Way]:
    """A softmax, and the matmul ladder, in each GPU language that is installed."""
    installed = {name: each.title for name, each in LANGUAGES.items() if each.on_gpu and each.installed}
    softmaxes = {title: bound("softmax", name) for name, title in ({"example": "Triton"} | installed).items()}
    case, nbytes = Case("", shape=(SIDE, SIDE)), 2 * ITEM * SIDE**2
    ways = [
        Way(f"softmax, {title}", "softmax", case, run, nbytes=nbytes, inputs=8)
        for title, run in (softmaxes | {"PyTorch": pytorchs("softmax")}).items()
    ]

    *ladder, cublas = matmul(device)
    rungs = {f"Triton, {way.name}": way.run for way in ladder}
    if "cuda" in installed:
        from hw_kernels.cuda.naive_matmul import naive_matmul

        rungs["CUDA C, naive"] = lambda x, weight, *unused: naive_matmul(x, weight)
        rungs["CUDA C, tiled"] = bound("linear", "cuda")
    rungs["Gluon, mma_v2"] = portable(bound("linear", "gluon"))
    if device.type == "cpu" or installed_card(device).tma:
        rungs["Gluon, TMA and wgmma"] = bound("linear", "gluon")
    if "cutile" in installed:
        rungs["cuTile"] = bound("linear", "cutile")
    return ways + [
        replace(cublas, name=f"matmul, {name}", run=run) for name, run in (rungs | {"cuBLAS": cublas.run}).items()
    ]


def portable(op: Op) -> Op:
    """The op without what only newer cards have."""

    def run(x: Tensor, *others: Any) -> Any:
        with assume(card_of(x).portable()):
            return op(x, *others)

    return run


LABS: dict[str, Callable[[torch.device], list[Way]]] = {
    lab.__name__: lab for lab in (matmul, fusion, launches, languages)
}
