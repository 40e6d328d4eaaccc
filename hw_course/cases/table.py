"""What the table holds for an op, and how an entry is written."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from inspect import getfullargspec, signature
from random import Random
from typing import Any

import torch
from torch import Tensor

from hw_course.cases.inputs import BlankMaker, Maker
from scratch_reference import OPS, all_parts, fp8, fp8_layers

Arguments = tuple[Any, ...]
FREE_SIZES = {"M", "N", "K", "D", "width", "hidden", "frames", "queries", "keys", "tokens", "experts", "page"}


class Case:
    """The sizes to build an op's inputs with, and what is special about their values and layout."""

    def __init__(
        self,
        name: str,
        *,
        magnitude: float = 1,
        strided: bool = False,
        slack: float = 1,
        once: bool = False,
        patience: float = 1,
        large: bool = False,
        reveals: str | None = None,
        **sizes: Any,
    ) -> None:
        self.name, self.magnitude, self.strided, self.sizes = name, magnitude, strided, sizes
        self.slack = slack  # widens the tolerance, where the inputs magnify honest rounding
        self.once = once  # it is slow, and only about addresses, so the checker runs it in fp32 alone
        self.patience = patience  # lengthens the time limit, where a right kernel with small blocks is slow
        self.large = large  # it spans several of a card's tiles, and has a model's width where a block holds a row
        self.reveals = reveals  # the mistake that a kernel has if it fails this case and no other

    @property
    def model_sized(self) -> bool:
        """Too large for the interpreter: these are compiled, and on a GPU run and timed."""
        return self.name.startswith(("model", "bench"))

    @property
    def benchmark_only(self) -> bool:
        """Too large for the checker too: the answer in fp64 might not fit a student's card."""
        return self.name.startswith("bench")

    def stretched(self, random: Random) -> "Case":
        """The same case with each free size a little larger, so that its shapes are in no list."""

        def grown(name: str, size: Any) -> Any:
            if name == "shape":
                return (*size[:-1], size[-1] + random.randint(1, 30))
            return size + random.randint(1, 12) if name in FREE_SIZES and isinstance(size, int) else size

        return Case("fresh shape", **{name: grown(name, size) for name, size in self.sizes.items()})

    @property
    def small(self) -> bool:
        """Quick to interpret in 16-wide tiles. The "traffic" case is not: it is for counting bytes in a card's."""
        return not (self.model_sized or self.large or self.name == "traffic")


def large(name: str = "many tiles", **sizes: Any) -> Case:
    """A case for a card's own tiles. Among so many elements, a few are rounded further than usual."""
    return Case(name, large=True, slack=2, **sizes)


FROM_A_MODEL = Case("saved call", slack=4)  # real activations have outliers


def working_dtype(arguments: Arguments) -> torch.dtype:
    """The narrowest float type among the arguments, or that they ask for. Nothing is computed in fp8."""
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
    build: Callable[..., Arguments]
    cases: Sequence[Case]  # smallest first
    cost: Callable[..., Cost] = lambda *arguments: Cost()
    dots: bool = False  # a kernel for it may use tensor cores, which round fp32 operands to TF32
    rounds: bool = False  # a kernel for it may round an intermediate to 16 bits, as any fusion may
    error: float | None = None  # the tolerance of an op that works in fp32 whatever it is given; 0 is bit for bit
    writes: Sequence[int] = ()  # which arguments are caches
    # Where several answers are right, this maps them all to one: (outputs, *arguments) -> outputs.
    settle: Callable[..., Sequence[Tensor]] = field(default=lambda outputs, *arguments: outputs)

    @property
    def parameters(self) -> list[str]:
        return getfullargspec(OPS[self.op]).args

    @property
    def needs_fp8(self) -> bool:
        return OPS[self.op].__module__ in (fp8.__name__, fp8_layers.__name__)

    def positional(self, *args: Any, **kwargs: Any) -> Arguments:
        call = signature(OPS[self.op]).bind_partial(*args, **kwargs)
        call.apply_defaults()
        return call.args

    def arguments(self, case: Case, dtype: torch.dtype, device: torch.device, seed: int = 0) -> Arguments:
        return self.build(Maker(seed, dtype, device, case.magnitude, case.strided), **case.sizes)

    def blank_arguments(self, case: Case, dtype: torch.dtype) -> Arguments:
        """Arguments to compile with: on the CPU, and mostly never written, so that size costs little."""
        return self.build(BlankMaker(0, dtype, torch.device("cpu"), 1, case.strided), **case.sizes)

    def tolerance(self, case: Case, dtype: torch.dtype) -> float:
        """The error allowed in an element, as a share of its own size plus its tensor's root mean square."""
        if self.error is not None:
            return case.slack * self.error
        if dtype == torch.float32:
            return case.slack * (6e-3 if self.dots else 2e-5)
        return case.slack * (2.5e-2 if self.rounds or all_parts(self.op) else 1.2e-2)


TABLE: dict[str, OpCases] = {}


def cases(*listed: Case, **details: Any) -> Callable[[Callable[..., Arguments]], Callable[..., Arguments]]:
    """Enter an op in the table. The function is named after the op, and builds its arguments."""

    def enter(build: Callable[..., Arguments]) -> Callable[..., Arguments]:
        TABLE[build.__name__] = OpCases(build.__name__, build, listed, **details)
        return build

    return enter
