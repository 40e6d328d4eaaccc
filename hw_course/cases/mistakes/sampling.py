"""Likely mistakes of top-p sampling."""

from typing import NamedTuple

from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes


class Line(NamedTuple):
    """Each row's tokens by falling probability, and the interval of each when they are laid end to end."""

    tokens: Tensor
    starts: Tensor
    ends: Tensor

    def token_at(self, goals: Tensor) -> Tensor:
        place = (self.starts[:, 1:] < goals[:, None]).sum(dim=1, keepdim=True)
        return self.tokens.gather(1, place)[:, 0]


def in_line(scores: Tensor) -> Line:
    chances, tokens = scores.softmax(dim=1).sort(dim=1, descending=True, stable=True)
    ends = chances.cumsum(dim=1)
    return Line(tokens, ends - chances, ends)


def wrong_sampling(call: Call) -> Mistakes:
    """A few tokens can match a mistake by chance. So a mistake is named only if no other mistake matches too."""
    logits, draws, temperature, top_p = call.given.values()
    line = tokens, starts, ends = in_line(logits / temperature)
    kept = ends.where(starts < top_p, 0).amax(dim=1)
    too_few = ends.where(ends <= top_p, 0).amax(dim=1)
    ends_by_index = starts.scatter(1, tokens, (ends - starts) * (starts < top_p)).cumsum(dim=1)
    backwards = logits.shape[1] - 1 - call.reference(logits=logits.flip(1))[0]
    unscaled = draws.minimum(kept - 1e-9), draws * top_p

    candidates = [
        Mistake("tie to the higher index", call.gave(backwards)),
        Mistake("tokens not in order", call.gave((ends_by_index < (draws * kept)[:, None]).sum(dim=1))),
        Mistake("draw not scaled", any(call.gave(line.token_at(goals)) for goals in unscaled)),
        Mistake("last token not kept", call.gave(line.token_at(draws * too_few))),
        Mistake("temperature multiplied", call.as_if(temperature=1 / temperature)),
        ignored("temperature", call.as_if(temperature=1.0)),
        ignored("top_p", call.as_if(top_p=1.0)),
    ]
    if sum(each.shows for each in candidates) == 1:
        yield from candidates
    # The cases before this one have passed, so what is new in this case is the cause.
    yield Mistake("tied tokens not counted", "levels" in call.case.sizes)
    yield Mistake("no max subtracted", call.case.extreme)
