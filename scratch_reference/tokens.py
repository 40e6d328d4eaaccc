"""From token ids to vectors, and back."""

from torch import Tensor

from scratch_reference.precision import widen


def embedding(ids: Tensor, table: Tensor, scale: float = 1.0) -> Tensor:
    """ids [...], table [vocabulary, width] -> [..., width]"""
    return (widen(table[ids]) * scale).to(table.dtype)


def argmax(x: Tensor) -> Tensor:
    """The index of each row's largest element. The lower index wins a tie.   [..., width] -> int64 [...]

    A row that holds NaN may give any index inside the row.
    """
    return x.argmax(dim=-1)


def sample_top_p(logits: Tensor, draws: Tensor, temperature: float, top_p: float) -> Tensor:
    """Draw a token from the most likely tokens whose probabilities add up to `top_p`.

    logits [batch, vocabulary], fp32 draws [batch] -> int64 [batch]

    Sort the tokens by falling probability, with the lower index first in a tie. Keep the fewest that add up to at least
    `top_p`. Lay their probabilities end to end. A draw is a random number in [0, 1), and it chooses the token that is
    that share of the way along. A row that holds NaN may give any index inside the row.
    """
    below_best = widen(logits) - logits.amax(dim=-1, keepdim=True)  # so that a tiny temperature cannot overflow
    chances, tokens = (below_best / temperature).softmax(dim=-1).sort(dim=-1, descending=True, stable=True)
    before = chances.cumsum(dim=-1) - chances
    kept = chances.where(before < top_p, 0).sum(dim=-1, keepdim=True)
    place = (before[:, 1:] < draws[:, None] * kept).sum(dim=-1, keepdim=True)
    return tokens.gather(1, place)[:, 0]
