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
