"""Compare an op's outputs with the reference's outputs, which are computed in fp64."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.table import Arguments, OpCases
from hw_kernels.plan import Plan, Watcher
from scratch_reference import Op

NEAR_A_TIE = 1e-3  # the share of elements that may round the other way, when the input of a cast is not exact


def bound(op: str, plan: str = "torch", watcher: Watcher | None = None) -> Op:
    """The op as a model would get it under `plan`. A fusion is given its parts."""
    return Plan(plan, watcher).bind("decoder.0", [op]).functions[op]


def outputs_of(entry: OpCases, result: Any, arguments: Arguments) -> list[Any]:
    """Everything that a call produced: what it returned, then the caches that it wrote."""
    returned = () if result is None else result if isinstance(result, tuple | list) else (result,)
    return [*returned, *(arguments[index] for index in entry.writes)]


def copies(arguments: Arguments, dtype: torch.dtype | None = None) -> Arguments:
    """Copies of the arguments, which a call may overwrite. If `dtype` is given, the floats are converted to it."""
    return tuple(
        x.to(dtype if dtype and x.is_floating_point() else x.dtype, copy=True) if isinstance(x, Tensor) else x
        for x in arguments
    )


def changed_inputs(entry: OpCases, arguments: Arguments, before: Arguments) -> list[int]:
    """The positions of the read-only arguments that a call has changed."""

    def same(now: Tensor, then: Tensor) -> bool:
        return now.shape == then.shape and bool(((now == then) | (now.isnan() & then.isnan())).all())

    pairs = enumerate(zip(arguments, before, strict=True))
    return [i for i, (now, then) in pairs if isinstance(now, Tensor) and i not in entry.writes and not same(now, then)]


def reference_outputs(entry: OpCases, arguments: Arguments, dtype: torch.dtype | None = None) -> list[Tensor]:
    own = copies(arguments, dtype)
    return outputs_of(entry, bound(entry.op)(*own), own)


def exact_outputs(entry: OpCases, arguments: Arguments) -> Sequence[Tensor]:
    """The reference's outputs in fp64, in the one form that is compared."""
    return entry.settle(reference_outputs(entry, arguments, torch.float64), *arguments)


def misfit(entry: OpCases, outputs: Sequence[Any], arguments: Arguments) -> str | None:
    """What is wrong with the outputs' number, shapes or types, if anything is."""

    def layout(x: Any) -> str:
        return f"{str(x.dtype).removeprefix('torch.')} {list(x.shape)}" if isinstance(x, Tensor) else type(x).__name__

    given, wanted = (
        ", ".join(map(layout, each)) or "nothing" for each in (outputs, reference_outputs(entry, arguments))
    )
    return None if given == wanted else f"It gives {given}, where {wanted} is wanted"


def wrong_elements(actual: Tensor, exact: Tensor, tolerance: float) -> Tensor:
    """True where `actual` is too far from `exact`. Integers, infinities and NaNs must match exactly."""
    if not exact.is_floating_point():
        return actual != exact
    if exact.itemsize == 1:
        return wrong_in_fp8(actual, exact, bit_for_bit=not tolerance)
    actual, exact = actual.double(), exact.double()
    finite = exact.isfinite()
    typical = (exact.where(finite, 0).square().sum() / finite.sum().clamp(min=1)).sqrt()
    near = (actual - exact).abs() <= tolerance * (exact.abs() + typical)
    return ~torch.where(finite, near, (actual == exact) | (actual.isnan() & exact.isnan()))


def wrong_in_fp8(actual: Tensor, exact: Tensor, bit_for_bit: bool) -> Tensor:
    """A tiny error before a cast can round an element the other way, so a few elements may be one step off."""
    ours, theirs = actual.view(torch.uint8), exact.view(torch.uint8)
    both_nan = actual.isnan() & exact.isnan()
    if bit_for_bit:
        return (ours != theirs) & ~both_nan
    steps = (_steps_from_zero(ours) - _steps_from_zero(theirs)).abs().masked_fill(both_nan, 0)
    few = (steps == 1).sum() <= 2 + NEAR_A_TIE * steps.numel()
    return (steps > few.to(steps.dtype)) | (actual.isnan() != exact.isnan())


def _steps_from_zero(bits: Tensor) -> Tensor:
    """How many steps from zero an fp8 number is. The first bit is the sign, and the other seven are that count."""
    steps = (bits & 0x7F).to(torch.int16)
    return steps.where(bits < 0x80, -steps)


def where_wrong(entry: OpCases, outputs: Sequence[Tensor], arguments: Arguments, tolerance: float) -> list[Tensor]:
    """For each output, where it is wrong. `arguments` are as they were before the call."""
    pairs = zip(entry.settle(outputs, *arguments), exact_outputs(entry, arguments), strict=True)
    return [wrong_elements(actual, exact, tolerance) for actual, exact in pairs]


def is_right(entry: OpCases, outputs: Sequence[Any], arguments: Arguments, tolerance: float) -> bool:
    if misfit(entry, outputs, arguments):
        return False
    return not any(wrong.any() for wrong in where_wrong(entry, outputs, arguments, tolerance))
