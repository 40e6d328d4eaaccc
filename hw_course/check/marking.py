"""Compare one reply with the reference, and draw where the output is wrong."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import torch
import torch.nn.functional as F
from torch import Tensor

from hw_course.cases import Call
from hw_course.cases.judge import copies, exact_outputs, misfit, wrong_elements
from hw_course.cases.table import Arguments
from hw_course.check.attempt import Question
from hw_course.check.reply import Reply
from hw_course.check.tilings import SMALL_TILES

MAP_ROWS, MAP_COLUMNS = 12, 64
SYMBOLS = ".xN?"  # right, wrong, not finite, never written


@dataclass(eq=False)
class Marked:
    question: Question
    reply: Reply

    @cached_property
    def arguments(self) -> Arguments:
        return self.question.arguments()

    @cached_property
    def expected(self) -> Sequence[Tensor]:
        return exact_outputs(self.question.entry, self.arguments)

    @cached_property
    def actual(self) -> Sequence[Tensor]:
        return self.settled([x.to(self.question.device) for x in self.reply.outputs])

    @cached_property
    def misfit(self) -> str | None:
        return misfit(self.question.entry, self.reply.outputs, self.arguments)

    @cached_property
    def wrong(self) -> list[Tensor]:
        return self.differences(self.expected)

    @cached_property
    def right(self) -> bool:
        return not (self.reply.fault or self.misfit or any(x.any() for x in self.wrong))

    @property
    def title(self) -> str:
        """The case, and its block sizes unless they are the usual small ones."""
        tiles, winners = self.reply.evidence.get("tiles", {}), self.reply.evidence.get("winners", ())
        sizes = [*(f"{name}={size}" for name, size in tiles.items()), *filter(None, winners)]
        if self.question.tiling == SMALL_TILES or not sizes:
            return str(self.question)
        return f"{self.question}, with {', '.join(dict.fromkeys(sizes))}"

    @property
    def first_wrong(self) -> int:
        return next(index for index, wrong in enumerate(self.wrong) if wrong.any())

    @property
    def unwritten(self) -> Tensor:
        return self.reply.unwritten[self.first_wrong] & self.wrong[self.first_wrong].cpu()

    @property
    def not_finite(self) -> Tensor:
        finite = self.actual[self.first_wrong].double().isfinite()  # PyTorch has no `isfinite` for fp8
        return (~finite & self.wrong[self.first_wrong]).cpu() & ~self.unwritten

    def with_reply(self, reply: Reply) -> "Marked":
        """Another reply to the same question. The reference's answer is not computed again."""
        other = Marked(self.question, reply)
        other.arguments, other.expected = self.arguments, self.expected
        return other

    def settled(self, outputs: Sequence[Tensor]) -> Sequence[Tensor]:
        return self.question.entry.settle(outputs, *self.arguments)

    def differences(self, outputs: Sequence[Tensor]) -> list[Tensor]:
        tolerance = self.question.entry.tolerance(self.question.case, self.question.dtype)
        return [wrong_elements(actual, other, tolerance) for actual, other in zip(self.actual, outputs, strict=False)]

    def symptom(self) -> str:
        if self.reply.fault:
            return self.reply.fault.seen
        if self.misfit:
            return self.misfit
        wrong = self.wrong[self.first_wrong]
        which = f" of `{self.question.entry.output(self.first_wrong, wrong.ndim)[0]}`" if len(self.wrong) > 1 else ""
        kinds = (int(self.unwritten.sum()), "never written"), (int(self.not_finite.sum()), "NaN or infinite")
        among = " and ".join(f"{count} {kind}" for count, kind in kinds if count)
        return f"{int(wrong.sum())} of {wrong.numel()} elements{which} are wrong" + (f" ({among})" if among else "")

    def wrong_call(self) -> Call:
        def matches(outputs: Sequence[Tensor]) -> bool:
            covers_the_error = len(outputs) > self.first_wrong
            return covers_the_error and not any(wrong.any() for wrong in self.differences(self.settled(outputs)))

        entry, blocks = self.question.entry, self.reply.evidence.get("blocks", ())
        given = entry.named(copies(self.arguments, torch.float64))
        return Call(entry, self.question.case, given, self.actual, bool(self.not_finite.any()), blocks, matches)

    def call(self) -> str:
        pairs = self.question.entry.named(self.arguments).items()
        return f"{self.question.op}({', '.join(f'{name}={shown(value)}' for name, value in pairs)})"

    def picture(self) -> Iterator[str]:
        """Draw the output with one symbol for each element or patch of elements. Then list a few wrong values."""
        if self.right or self.reply.fault or self.misfit:
            return
        wrong = self.wrong[self.first_wrong].cpu()
        marks = wrong.int().masked_fill(self.not_finite, 2).masked_fill(self.unwritten, 3)  # positions in SYMBOLS
        marks = marks.reshape(-1, wrong.shape[-1] if wrong.ndim else 1)
        patch = -(-len(marks) // MAP_ROWS), -(-marks.shape[1] // MAP_COLUMNS)
        size = "an element" if patch == (1, 1) else f"the worst of {patch[0]} × {patch[1]} elements"
        yield f"Output {list(wrong.shape)}; a mark is {size}:  . right   x wrong   N not finite   ? never written"
        for index, line in enumerate(F.max_pool2d(marks[None].float(), patch, ceil_mode=True)[0].int().tolist()):
            yield f"{index * patch[0]:>7}  {''.join(SYMBOLS[mark] for mark in line)}"
        places = wrong.nonzero()
        for place in places[sorted({0, len(places) // 2, len(places) - 1})].tolist():
            expected, actual = (each[self.first_wrong][tuple(place)].item() for each in (self.expected, self.actual))
            digits = 9 if f"{expected:.6g}" == f"{actual:.6g}" else 6  # nine digits tell any fp32 values apart
            got = "never written" if self.unwritten[tuple(place)] else f"got {actual:.{digits}g}"
            yield f"at {place}: expected {expected:.{digits}g}, {got}"


def shown(value: object) -> str:
    if isinstance(value, Tensor):
        if not value.is_floating_point() and value.numel() <= 6:
            return f"tensor({value.tolist()})"
        return f"{list(value.shape)}" + ("" if value.is_contiguous() else f" with strides {list(value.stride())}")
    return f"{value:.4g}" if isinstance(value, float) else str(value)
