"""Cases for drawing a token."""

from collections.abc import Sequence

import torch
from torch import Tensor

from hw_course.cases.inputs import Maker
from hw_course.cases.mistakes.sampling import in_line, wrong_sampling
from hw_course.cases.table import Arguments, Case, bench, cases, large, model, ragged
from scratch_reference import tokens as reference

EDGE = 1e-4  # rounding may move the end of a token's interval by this share of the total
GRID = 2**-12  # logits are multiples of this, so that no rounding can change their order


def either_side_of_an_edge(
    outputs: Sequence[Tensor], logits: Tensor, draws: Tensor, temperature: float, top_p: float
) -> Sequence[Tensor]:
    """If `top_p` or a draw is at the edge of a token's interval, either token is right. Both become the reference's."""
    tokens, starts, ends = in_line(logits.double() / temperature)
    least, most = (ends.where(starts < max(top_p + error, 1e-30), 0).amax(dim=1) for error in (-EDGE, EDGE))
    near = (ends >= (draws * least)[:, None] - EDGE) & (starts <= (draws * most)[:, None] + EDGE)
    allowed = near & (starts < top_p + EDGE) & logits.gather(1, tokens).isfinite()
    is_right = (allowed & (tokens == outputs[0][:, None])).any(dim=1)
    return [reference.sample_top_p(logits.double(), draws, temperature, top_p).where(is_right, outputs[0])]


@cases(
    Case("tiny", rows=12, width=8),
    Case("several blocks", once=True, rows=2, width=32),
    ragged(rows=2, width=21),
    Case("every token kept", once=True, rows=4, width=5, top_p=1.0),
    Case("one token kept", once=True, rows=2, width=5, top_p=0.01),
    Case("ties", once=True, rows=4, width=37, levels=2),
    Case("the first and the last draw", once=True, rows=2, width=9, draws=[0, 1 - 2**-24]),
    Case("masked", once=True, rows=2, width=21, top_p=1.0, masked=17, draws=[0.6, 1 - 2**-24]),
    Case("close logits", once=True, rows=3, width=9, magnitude=0.003),
    Case("neighbouring floats", once=True, rows=2, width=2, neighbours=True),
    Case("large values", once=True, extreme=True, rows=3, width=9, shift=200),
    Case("very negative", once=True, extreme=True, rows=3, width=9, shift=-200),
    Case("strided", once=True, rows=3, width=9, strided=True),
    large(rows=1, width=9001, magnitude=2, last_is_likely=True),
    model(rows=1, width=102400, magnitude=3),
    bench("flat", rows=1, width=102400),
    bench("batch", rows=128, width=102400, magnitude=3),
    settle=either_side_of_an_edge,
    mistakes=[wrong_sampling],
)
def sample_top_p(
    make: Maker,
    rows: int,
    width: int,
    top_p: float = 0.7,
    draws: list[float] | None = None,
    levels: int = 0,
    masked: int = 0,
    shift: float = 0,
    last_is_likely: bool = False,
    neighbours: bool = False,
) -> Arguments:
    """With `levels`, a row has only so many different logits. The first `masked` logits of a row are −inf."""
    logits = make.shuffled(rows, width) % levels / 4 if levels else make.normal(rows, width) * make.magnitude
    logits[:, :masked] = -torch.inf
    if last_is_likely:
        logits[:, -1] = logits.amax(dim=1) + 2
    logits = (logits / GRID).round() * GRID + shift
    if neighbours:  # their middle rounds to the larger one, which comes first even if rounding makes them tie
        logits[:, 0], logits[:, 1] = 1 + 2**-22, 1 + 2**-23
    spread_out = (make.shuffled(rows) + 0.999 * make.normal(rows).sigmoid()) / rows
    chosen = spread_out if draws is None else torch.tensor(draws, device=make.device)
    return make.place(logits), make.place(chosen, torch.float32), 1.7, top_p
