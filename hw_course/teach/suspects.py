"""The mistakes that a first step's checker can name. Each has a symptom, and the first whose symptom shows is named."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce
from math import inf, isclose
from statistics import fmean
from typing import Any, NamedTuple

from hw_course.teach.cases import STEPS, Arguments, Numbers
from hw_course.teach.device import bf16


def agree(got: Any, wanted: Any, within: float = 1e-9) -> bool:
    if isinstance(wanted, list):
        pairs = zip(got, wanted, strict=True) if isinstance(got, list) and len(got) == len(wanted) else None
        return pairs is not None and all(agree(*pair, within) for pair in pairs)
    is_number = isinstance(got, int | float) and abs(got) < 1e300  # an int may be too large to be made a float
    return is_number and isclose(got, wanted, rel_tol=within, abs_tol=1e-12)


@dataclass
class Outcome:
    """What came of one case."""

    step: str
    case: str
    got: Any = None
    programs: int = 0
    error: str = ""
    traceback: str | None = None

    @property
    def given(self) -> Arguments:
        return STEPS[self.step].cases[self.case]

    @property
    def wanted(self) -> Any:
        return STEPS[self.step].formula(**self.given)

    @property
    def right(self) -> bool:
        return not self.error and agree(self.got, self.wanted) and not self.extra_programs

    @property
    def extra_programs(self) -> int:
        """How far the grid is off, if the result is right all the same."""
        grid = STEPS[self.step].grid
        return self.programs - grid(**self.given) if grid and agree(self.got, self.wanted) else 0

    @property
    def unwritten(self) -> list[int]:
        return [i for i, value in enumerate(self.got) if value is None] if isinstance(self.got, list) else []

    def as_if(self, **changes: Any) -> bool:
        """Whether it is what the formula gives with these arguments changed."""
        try:
            return agree(self.got, STEPS[self.step].formula(**self.given | changes))
        except (IndexError, ArithmeticError):
            return False

    def said(self, *phrases: str) -> bool:
        return all(phrase in self.error for phrase in phrases)


class Suspect(NamedTuple):
    mistake: str
    shows: Callable[[Outcome], bool]
    advice: str


def tail_unwritten(o: Outcome) -> bool:
    count = len(o.given["x"])
    return bool(o.unwritten) and o.unwritten == list(range(count - count % o.given["block"], count))


def bf16_mean(values: Numbers) -> float:
    return reduce(lambda total, value: bf16(total + value), values, 0.0) / len(values)


def unrounded(o: Outcome) -> bool:
    return agree(o.got, o.wanted, 0.01) and any(value != bf16(value) for value in o.got)


def whole_tiles(o: Outcome) -> int:
    return int(o.given["k"] - o.given["k"] % o.given["size"])


def last_tile(o: Outcome) -> int:
    return int((o.given["k"] - 1) // o.given["size"] * o.given["size"])


def timed(o: Outcome, milliseconds: float) -> bool:
    return isinstance(o.got, list) and bool(o.got) and agree(o.got[0], milliseconds, 0.02)


NO_LOAD_MASK = Suspect(
    "no load mask",
    lambda o: o.said("reads offset") or o.said("IndexError"),
    "A block can hang over the end of the list. Give `load` a mask that is true only for offsets that exist.",
)
NO_STORE_MASK = Suspect(
    "no store mask",
    lambda o: o.said("writes offset", "outside"),
    "A block can hang over the end of the list. `store` needs the mask just as `load` does.",
)
STORES_NOTHING = Suspect(
    "stores nothing",
    lambda o: bool(o.unwritten) and len(o.unwritten) == len(o.got),
    "A kernel cannot return its result. It must be launched, and write into `out`.",
)
WORK_NOT_SHARED = Suspect(
    "work not shared out",
    lambda o: o.extra_programs < 0,
    "Programs run side by side, but a loop in one of them does not. Give each its own share, and launch more.",
)

SUSPECTS = {
    "programs": [
        Suspect(
            "race",
            lambda o: o.said("wrote too"),
            "The launch is the loop. A program needs none: it writes only the element that its id names.",
        ),
        Suspect(
            "no launch",
            lambda o: o.said("without a launch"),
            "The host only hands out the work. Call `launch`, and let the kernel fill `out`.",
        ),
        Suspect(
            "one program too many",
            lambda o: o.said("IndexError", "x[") or o.said("outside") or o.extra_programs > 0,
            "`out` is one shorter than `x`. Launch a program for each element of `out`.",
        ),
        STORES_NOTHING,
        Suspect("too few programs", lambda o: bool(o.unwritten), "Every element of `out` needs a program."),
        WORK_NOT_SHARED,
        Suspect(
            "subtracted backwards",
            lambda o: o.as_if(x=[-value for value in o.given["x"]]),
            "Every sign is wrong. Take this element from the next one.",
        ),
    ],
    "masks": [
        Suspect(
            "blocks overlap",
            lambda o: o.said("wrote too"),
            "Each program must start where the one before it ends. Multiply the program id by `block`.",
        ),
        Suspect(
            "grid rounded down",
            tail_unwritten,
            "`//` rounds down, so the last, partial block has no program. Round up.",
        ),
        Suspect(
            "grid too large",
            lambda o: o.extra_programs > 0,
            "Even a program with nothing to do takes time. Launch one for each block, and none more for an exact fit.",
        ),
        WORK_NOT_SHARED,
        Suspect(
            "grid not whole",
            lambda o: o.said("a grid is a whole number"),
            "`/` gives a float. Divide with `//`, in a way that rounds up.",
        ),
        NO_LOAD_MASK,
        NO_STORE_MASK,
        STORES_NOTHING,
    ],
    "strides": [
        Suspect(
            "contiguity assumed",
            lambda o: any(o.as_if(steps=(o.given["shape"][1], 1), start=start) for start in (0, o.given["start"])),
            "It reads the storage straight through. Move by the view's own strides, not by its width and 1.",
        ),
        Suspect(
            "strides swapped",
            lambda o: o.as_if(steps=o.given["steps"][::-1]),
            "The row number goes with `row_stride`, and the column number with `column_stride`.",
        ),
        Suspect("start ignored", lambda o: o.as_if(start=0), "A view need not begin at offset 0. Add `start`."),
        Suspect(
            "stored at the view's offsets",
            lambda o: o.said("writes offset"),
            "`out` is contiguous, so it has offsets of its own: its rows lie `columns` apart.",
        ),
        STORES_NOTHING,
    ],
    "reductions": [
        NO_LOAD_MASK,
        Suspect(
            "always adds",
            lambda o: o.as_if(combine=lambda a, b: a + b) or (o.given["combine"] is max and o.got == -inf),
            "It gives the sum, whatever was asked for. Call `combine`.",
        ),
        Suspect(
            "padded with 0",
            lambda o: o.as_if(x=[*o.given["x"], 0]),
            "0 leaves a sum alone, but not a maximum or a product. Load with `other=identity`.",
        ),
        Suspect(
            "pairs overlap",
            lambda o: len(x := o.given["x"]) == 4 and o.as_if(x=[x[0], x[1], x[1], x[2]]),
            "One value is used twice, and another never. Program 1's pair starts at offset 2.",
        ),
    ],
    "stable_softmax": [
        Suspect(
            "no max subtracted",
            lambda o: o.said("OverflowError") or o.said("ZeroDivisionError"),
            "exp of a large score overflows, and exp of a very low one is 0. First subtract the row's own maximum.",
        ),
        Suspect(
            "padding counted",
            lambda o: o.as_if(padding=0),
            "The stand-in 0 gets a share too, so a row adds up to less than 1. What has an exp of 0?",
        ),
        NO_LOAD_MASK,
        Suspect("no store mask", lambda o: o.said("writes offset"), NO_STORE_MASK.advice),
        STORES_NOTHING,
    ],
    "residual_norm": [
        Suspect(
            "divided by the block",
            lambda o: o.as_if(mean=lambda squares: sum(squares) / o.given["block"]),
            "The padding is no part of the row. Divide the sum of squares by `width`.",
        ),
        Suspect(
            "residual ignored",
            lambda o: o.as_if(residual=[0] * len(o.given["x"])),
            "Add the residual to x first, and normalise their sum.",
        ),
        Suspect(
            "gain ignored",
            lambda o: o.as_if(gain=[1] * len(o.given["gain"])),
            "Multiply each result by its column's gain.",
        ),
        Suspect("no mean taken", lambda o: o.as_if(mean=sum), "Divide the sum of squares by `width`."),
        Suspect(
            "eps misplaced",
            lambda o: o.said("ZeroDivisionError") or (o.case == "a large eps" and not o.error),
            "Add `eps` to the mean of the squares, inside the square root.",
        ),
        Suspect("not rounded", unrounded, "The output is kept in bf16. Put each result through `bf16`."),
        Suspect(
            "16-bit accumulator",
            lambda o: o.as_if(mean=bf16_mean),
            "A sum that is kept in bf16 stops growing. Round only the results.",
        ),
        Suspect(
            "rounded too early",
            lambda o: agree(o.got, o.wanted, 0.02),
            "It is off in the last digit that bf16 keeps. Round once, after multiplying by the gain.",
        ),
        Suspect(
            "gain read by row",
            lambda o: o.said("reads offset", "gain, offsets"),
            "`gain` is only one row long. Load it at `columns`.",
        ),
        NO_LOAD_MASK,
        Suspect("no store mask", lambda o: o.said("writes offset"), NO_STORE_MASK.advice),
        STORES_NOTHING,
    ],
    "tiled_matmul": [
        Suspect(
            "nothing accumulated",
            lambda o: o.as_if(along_k=slice(0)),
            "`add` returns a new tile. Keep it, as the new `total`.",
        ),
        Suspect(
            "= for +=",
            lambda o: o.as_if(along_k=slice(last_tile(o), None)),
            "It matches the last step's share alone. Add each product to `total`, not in its place.",
        ),
        Suspect(
            "last step dropped",
            lambda o: o.as_if(along_k=slice(whole_tiles(o))),
            "k need not be a whole number of tiles. Take the partial step too; `load_tile` pads it with zeros.",
        ),
        Suspect(
            "first tile only",
            lambda o: o.as_if(along_k=slice(o.given["size"])),
            "It matches the first step's share alone. Move both tiles along k, by `size` at each step.",
        ),
        Suspect(
            "too many steps",
            lambda o: o.case == "one tile" and o.said("wholly outside"),
            "A step past the end of k adds only zeros, and still takes time. Go `size` at a time, and stop before k.",
        ),
        Suspect(
            "tiles swapped",
            lambda o: o.case == "one tile" and o.as_if(a=o.given["b"], b=o.given["a"]),
            "The order matters in a matmul. The tile of `a` comes first.",
        ),
    ],
    "measuring": [
        Suspect(
            "no wait",
            lambda o: timed(o, 1000 * o.given["gpu"].LAUNCH_SECONDS),
            "That is the time to queue the kernel. Wait for it before you read the clock again.",
        ),
        Suspect(
            "no warm-up",
            lambda o: timed(o, 1000 * o.given["gpu"].COMPILE_SECONDS),
            "The first launch compiles the kernel. Run it once before you time it.",
        ),
        Suspect(
            "warm-up still running",
            lambda o: timed(o, 2 * o.wanted[0]),
            "Two runs were timed as one. Wait for the warm-up to end before you start the clock.",
        ),
        Suspect(
            "wrong units",
            lambda o: timed(o, o.wanted[0] / 1000) or timed(o, o.wanted[0]),
            "The clock gives seconds, and a second is 1,000 ms. GB/s is bytes, over seconds, over 1e9.",
        ),
        Suspect(
            "mean for median",
            lambda o: timed(o, fmean(o.given["gpu"].milliseconds)),
            "One disturbed run drags the mean up. Time each run by itself, and take the median.",
        ),
    ],
}
