"""The likely mistakes of each first step. The first that shows is named, and the exercise's record has the advice."""

from functools import reduce
from math import inf
from operator import add
from statistics import fmean

from hw_course.check.mistakes import Mistake, Mistakes
from hw_course.teach.device import bf16
from hw_course.teach.result import Numbers, StepResult, agree

BAD_READS = ("read outside", "IndexError")
BAD_WRITES = ("write outside", "race")


def empty_output(result: StepResult) -> Mistakes:
    yield Mistake("stores nothing", bool(result.unwritten) and len(result.unwritten) == len(result.got))


def missing_masks(result: StepResult) -> Mistakes:
    yield Mistake("no load mask", result.fault in BAD_READS)
    yield Mistake("no store mask", result.fault in BAD_WRITES)


def programs(result: StepResult) -> Mistakes:
    past_the_end = result.fault in ("read outside", "write outside")
    past_the_end |= result.fault == "IndexError" and "x[" in result.line
    yield Mistake("race", result.fault == "race")
    yield Mistake("no launch", result.fault == "no launch")
    yield Mistake("one program too many", past_the_end or result.extra_programs > 0)
    yield from empty_output(result)
    yield Mistake("too few programs", bool(result.unwritten))
    yield Mistake("work not shared out", result.extra_programs < 0)
    yield Mistake("subtracted backwards", result.as_if(x=[-value for value in result.given["x"]]))


def masks(result: StepResult) -> Mistakes:
    count = len(result.given["x"])
    tail = list(range(count - count % result.given["block"], count))
    yield Mistake("blocks overlap", result.fault == "race")
    yield Mistake("grid rounded down", bool(tail) and result.unwritten == tail)
    yield Mistake("grid too large", result.extra_programs > 0)
    yield Mistake("work not shared out", result.extra_programs < 0)
    yield Mistake("grid not whole", result.fault == "grid not whole")


def strides(result: StepResult) -> Mistakes:
    _, (_, columns), steps, start = result.given.values()
    yield Mistake("contiguity assumed", any(result.as_if(steps=(columns, 1), start=first) for first in (0, start)))
    yield Mistake("strides swapped", result.as_if(steps=steps[::-1]))
    yield Mistake("start ignored", result.as_if(start=0))
    yield Mistake("stored at the view's offsets", result.fault in BAD_WRITES)


def reductions(result: StepResult) -> Mistakes:
    x, combine, _ = result.given.values()
    yield Mistake("no load mask", result.fault in BAD_READS)
    yield Mistake("always adds", result.as_if(combine=add) or (combine is max and result.got == -inf))
    yield Mistake("padded with 0", result.as_if(x=[*x, 0]))
    yield Mistake("pairs overlap", len(x) == 4 and result.as_if(x=[x[0], x[1], x[1], x[2]]))


def stable_softmax(result: StepResult) -> Mistakes:
    yield Mistake("no max subtracted", result.fault in ("OverflowError", "ZeroDivisionError"))
    yield Mistake("padding counted", result.as_if(padding=0))


def residual_norm(result: StepResult) -> Mistakes:
    def bf16_mean(values: Numbers) -> float:
        return reduce(lambda total, value: bf16(total + value), values, 0.0) / len(values)

    (x, _, gain, eps, block), got, wanted = result.given.values(), result.got, result.wanted
    yield Mistake("divided by the block", result.as_if(mean=lambda squares: sum(squares) / block))
    yield Mistake("residual ignored", result.as_if(residual=[0] * len(x)))
    yield Mistake("gain ignored", result.as_if(gain=[1] * len(gain)))
    yield Mistake("no mean taken", result.as_if(mean=sum))
    yield Mistake("eps misplaced", result.fault == "ZeroDivisionError" or (eps > 1 and not result.error))
    yield Mistake("not rounded", agree(got, wanted, 0.01) and any(value != bf16(value) for value in got))
    yield Mistake("16-bit accumulator", result.as_if(mean=bf16_mean))
    yield Mistake("rounded too early", agree(got, wanted, 0.02))
    yield Mistake("gain read by row", result.fault == "read outside" and "gain, offsets" in result.line)


def tiled_matmul(result: StepResult) -> Mistakes:
    a, b, m, k, n, size = result.given.values()
    one_tile = m == k == n == size
    yield Mistake("nothing accumulated", result.as_if(along_k=slice(0)))
    yield Mistake("= for +=", result.as_if(along_k=slice((k - 1) // size * size, k)))
    yield Mistake("last step dropped", result.as_if(along_k=slice(k - k % size)))
    yield Mistake("first tile only", result.as_if(along_k=slice(size)))
    yield Mistake("too many steps", one_tile and result.fault == "tile outside")
    yield Mistake("tiles swapped", one_tile and result.as_if(a=b, b=a))


def measuring(result: StepResult) -> Mistakes:
    def timed_at(milliseconds: float) -> bool:
        return isinstance(result.got, list) and bool(result.got) and agree(result.got[0], milliseconds, 0.02)

    gpu, (median, _) = result.given["gpu"], result.wanted
    yield Mistake("no wait", timed_at(1000 * gpu.LAUNCH_SECONDS))
    yield Mistake("no warm-up", timed_at(1000 * gpu.COMPILE_SECONDS))
    yield Mistake("warm-up still running", timed_at(2 * median))
    yield Mistake("wrong units", timed_at(median / 1000) or timed_at(median))
    yield Mistake("mean for median", timed_at(fmean(gpu.milliseconds)))
