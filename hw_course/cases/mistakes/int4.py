"""Likely mistakes of the ops whose weights are in four bits."""

import torch
from torch import Tensor

from hw_course.cases.call import Call
from hw_course.cases.mistakes.any_op import ignored
from hw_course.check.mistakes import Mistake, Mistakes

EIGHTS = 0x88888888 - 2**32  # the int32 that has the top bit of each of its eight integers set


def repacked(words: Tensor, order: list[int]) -> Tensor:
    """Place i of each new word holds the integer from place order[i]."""
    moved = [(words >> 4 * source & 15) << 4 * place for place, source in enumerate(order)]
    return torch.stack(moved).sum(dim=0, dtype=torch.int32)


def wrong_unpacking(call: Call) -> Mistakes:
    words, scales, x = call.given["words"], call.given["scales"], call.given["x"]
    yield Mistake("integers in the wrong order", call.as_if(words=repacked(words, [7, 6, 5, 4, 3, 2, 1, 0])))
    yield Mistake("integers in the wrong order", call.as_if(words=repacked(words, [0] * 8)))
    yield Mistake("offset of 8 missing", call.as_if(words=words ^ EIGHTS))  # read as two's complement
    # Words of zeros stand for −8, so subtracting their result adds 8 to every integer.
    without_offset = call.reference()[0] - call.reference(words=words * 0)[0] + call.reference(x=x * 0)[0]
    yield Mistake("offset of 8 missing", call.gave(without_offset))
    yield ignored("scales", call.as_if(scales=torch.ones_like(scales)))
    for first in (scales[..., :1], scales[..., :1, :], scales[:1]):
        yield Mistake("another group's scale", call.as_if(scales=first.expand_as(scales)))
