"""What the table holds for an op, and how an entry is written."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto
from inspect import getfullargspec, signature
from random import Random
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import BlankMaker, Maker
from hw_course.check.mistakes import Finder
from scratch_reference import OPS, Op, all_parts, fp8, fp8_layers

Arguments = tuple[Any, ...]
Builder = Callable[..., Arguments]
FREE_SIZES = {"M", "N", "K", "D", "width", "hidden", "frames", "queries", "keys", "tokens", "experts", "page"}


class Size(Enum):
    """How large a case is, and so where it is run."""

    SMALL = auto()  # quick to interpret in 16-wide tiles
    TRAFFIC = auto()  # for counting bytes in a card's tiles
    LARGE = auto()  # it spans several of a card's tiles, and has a model's width where a block holds a row
    LONG = auto()  # more tiles along one axis than a band, a persistent grid or a fixed number of splits holds
    MODEL = auto()  # too large for the interpreter: it is compiled, and on a GPU run and timed
    BENCH = auto()  # too large for the checker too: the answer in fp64 might not fit a student's card


class Case:
    """The sizes to build an op's inputs with, and what is special about them. The name is only for people."""

    def __init__(
        self,
        name: str,
        size: Size = Size.SMALL,
        /,
        *,
        magnitude: float = 1,
        strided: bool = False,
        ragged: bool = False,
        fresh: bool = False,
        decode: bool = False,
        extreme: bool = False,
        all_masked: bool = False,
        slack: float = 1,
        once: bool = False,
        patience: float = 1,
        reveals: str | None = None,
        **sizes: Any,
    ) -> None:
        self.name, self.size, self.magnitude, self.strided, self.sizes = name, size, magnitude, strided, sizes
        self.ragged = ragged  # the op's simplest case whose sizes are not multiples of a block
        self.fresh = fresh  # its shape was drawn at random for this check
        self.decode = decode  # a decode step, which has few rows to tile
        self.extreme = extreme  # exp of its values overflows, or gives 0
        self.all_masked = all_masked  # every score of some block is masked
        self.slack = slack  # multiplies the tolerance, for inputs that magnify normal rounding errors
        self.once = once  # the case is slow and tests only addresses, so the checker runs it only in fp32
        self.patience = patience  # multiplies the time limit, where a correct kernel with small blocks is slow
        self.reveals = reveals  # the mistake that a kernel has if it fails this case and no other
        self.small, self.large, self.benchmark_only = size is Size.SMALL, size is Size.LARGE, size is Size.BENCH
        self.long, self.model_sized = size is Size.LONG, size in (Size.MODEL, Size.BENCH)

    def stretched(self, random: Random) -> "Case":
        """The same case with each free size a little larger, so that no kernel can know its shapes in advance."""

        def grown(name: str, size: Any) -> Any:
            if name == "shape":
                return (*size[:-1], size[-1] + random.randint(1, 30))
            return size + random.randint(1, 12) if name in FREE_SIZES and isinstance(size, int) else size

        return Case("fresh shape", fresh=True, **{name: grown(name, size) for name, size in self.sizes.items()})


def ragged(**sizes: Any) -> Case:
    return Case("ragged", ragged=True, **sizes)


def traffic(**sizes: Any) -> Case:
    return Case("traffic", Size.TRAFFIC, **sizes)


def large(name: str = "many tiles", **sizes: Any) -> Case:
    """The tolerance is doubled: among so many elements, a few have a larger rounding error than usual."""
    return Case(name, Size.LARGE, slack=2, **sizes)


def long(name: str, **sizes: Any) -> Case:
    return Case(name, Size.LONG, slack=2, **sizes)


def model(part: str = "", **sizes: Any) -> Case:
    return Case(f"model {part}".strip(), Size.MODEL, **sizes)


def bench(part: str = "", **sizes: Any) -> Case:
    return Case(f"bench {part}".strip(), Size.BENCH, **sizes)


FROM_A_MODEL = Case("saved call", slack=4)  # real activations have outliers


def working_dtype(arguments: Arguments) -> torch.dtype:
    """The narrowest float type that the arguments have or ask for. fp8 does not count: nothing is computed in it."""
    dtypes = (x.dtype if isinstance(x, Tensor) else x for x in arguments if isinstance(x, Tensor | torch.dtype))
    floats = (dtype for dtype in dtypes if dtype.is_floating_point and dtype.itemsize > 1)
    return min(floats, key=lambda dtype: dtype.itemsize, default=torch.float32)


@dataclass(frozen=True)
class Cost:
    """The least work that a call can do."""

    flops: float = 0
    stored: Sequence[tuple[Tensor, float]] = ()  # each weight or cache, and how many of its bytes are needed


@dataclass(frozen=True)
class OpCases:
    op: str
    build: Builder
    cases: Sequence[Case]  # smallest first
    cost: Callable[..., Cost] = lambda *arguments: Cost()
    flops_by_shape: Callable[..., float] | None = None  # for blank arguments, if `cost` looks at the values of floats
    dots: bool = False  # a kernel for it may use tensor cores, which round fp32 operands to TF32
    rounds: bool = False  # a kernel for it may round an intermediate to 16 bits, as any fusion may
    error: float | None = None  # a fixed tolerance, for an op that always computes in fp32; 0 means bit for bit
    writes: Sequence[int] = ()  # which arguments are caches
    # If several answers are correct, this turns each of them into the same one: (outputs, *arguments) -> outputs.
    settle: Callable[..., Sequence[Tensor]] = field(default=lambda outputs, *arguments: outputs)
    mistakes: Sequence[Finder[Any]] = ()  # tried in this order, on a `Call` that gave a wrong result

    @property
    def ragged_case(self) -> Case:
        """The case that is stretched to a fresh shape, tried in other tiles, and drawn."""
        return next((case for case in self.cases if case.ragged), self.cases[1])

    @property
    def traffic_case(self) -> Case:
        return next((case for case in self.cases if case.size is Size.TRAFFIC), self.cases[1])

    @property
    def small_cases(self) -> list[Case]:
        return [case for case in self.cases if case.small]

    @property
    def model_cases(self) -> list[Case]:
        return [case for case in self.cases if case.size is Size.MODEL]

    @property
    def parameters(self) -> list[str]:
        return getfullargspec(OPS[self.op]).args

    @property
    def needs_fp8(self) -> bool:
        return OPS[self.op].__module__ in (fp8.__name__, fp8_layers.__name__)

    def output(self, index: int, ndim: int) -> tuple[str, list[str]]:
        """An output's name and its axes, from the reference's docstring: `... -> weights [tokens, slots], ...`."""
        shapes = (OPS[self.op].__doc__ or "").partition("->")[2].partition("\n\n")[0]
        listed = re.findall(r"(?:(?!fp\d|int\d)\b([\w-]+) )?\[(.*?)]", shapes)
        name, axes = (
            listed[index]
            if index < len(listed)
            else (self.parameters[self.writes[index - 1]] if 0 < index <= len(self.writes) else "", "")
        )
        named = [axis for axis in axes.split(", ") if axis not in ("", "...")]
        return name or "out", [*["batch"] * ndim, "rows", *named][len(named) + 1 :]

    def positional(self, *args: Any, **kwargs: Any) -> Arguments:
        call = signature(OPS[self.op]).bind_partial(*args, **kwargs)
        call.apply_defaults()
        return call.args

    def named(self, arguments: Arguments) -> dict[str, Any]:
        return dict(zip(self.parameters, arguments, strict=False))

    def arguments(self, case: Case, dtype: torch.dtype, device: torch.device, seed: int = 0) -> Arguments:
        return self.build(Maker(seed, dtype, device, case.magnitude, case.strided), **case.sizes)

    def blank_arguments(self, case: Case, dtype: torch.dtype) -> Arguments:
        """Arguments to compile with. They are on the CPU and mostly unfilled, so large ones cost little."""
        return self.build(BlankMaker(0, dtype, torch.device("cpu"), 1, case.strided), **case.sizes)

    def tolerance(self, case: Case, dtype: torch.dtype) -> float:
        """The error allowed in an element, as a share of its own size plus its tensor's root mean square."""
        if self.error is not None:
            return case.slack * self.error
        if dtype == torch.float32:
            return case.slack * (6e-3 if self.dots else 2e-5)
        return case.slack * (2.5e-2 if self.rounds or all_parts(self.op) else 1.2e-2)


TABLE: dict[str, OpCases] = {}


def cases(*listed: Case, reference: Op | None = None, **details: Any) -> Callable[[Builder], Builder]:
    """Add an op to the table. The decorated function builds the op's arguments, and is named after the op.

    An op that is not in `scratch_reference` brings its `reference`, and takes its name from that.
    """

    def enter(build: Builder) -> Builder:
        op = (reference or build).__name__
        if reference:
            OPS[op] = reference
        elif op not in OPS:
            raise ValueError(f"`{op}` is not a known op, so `@cases` needs `reference=`")
        TABLE[op] = OpCases(op, build, listed, **details)
        return build

    return enter
