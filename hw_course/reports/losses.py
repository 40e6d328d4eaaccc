"""The losses of a training run, as a table for the terminal."""

from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from hw_course.reports.document import Column, Document, Table

MOST_ROWS, BAR = 10, 24


class Step(NamedTuple):
    number: int
    loss: float
    torch_loss: float | None


def steps_of(losses: Sequence[float], torch_losses: Sequence[float]) -> list[Step]:
    return [Step(number, *pair) for number, pair in enumerate(zip_longest(losses, torch_losses[: len(losses)]), 1)]


def losses_document(steps: Sequence[Step], setting: str, conclusions: Sequence[str]) -> Document:
    every, top = -(-len(steps) // MOST_ROWS), max(max(step.loss, step.torch_loss or 0) for step in steps) or 1

    def drawn(loss: float) -> str:
        return f"{loss:7.4f} {'█' * round(BAR * loss / top)}"

    columns = (
        Column("step", "number"),
        Column("loss", "loss", drawn, is_label=True),
        Column("torch's loss", "torch_loss", drawn, is_label=True),
    )
    shown = [step for step in steps if step.number % every == 0 or step.number in (1, len(steps))]
    if gaps := [abs(step.loss - step.torch_loss) for step in steps if step.torch_loss is not None]:
        conclusions = [
            f"In the first {len(gaps)} steps, the loss differs from torch's by at most {max(gaps):.2g}.",
            *conclusions,
        ]
    return Document("Training", [setting], [Table(shown, columns)], conclusions=conclusions)
