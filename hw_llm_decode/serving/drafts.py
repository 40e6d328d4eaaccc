"""Speculative decoding: guess the next few tokens cheaply, and check all the guesses in one pass of the model.

A decode step spends its time reading the weights, so a pass over five tokens costs little more than a pass over one.
The model chooses a token after each guess exactly as it would have without guesses. Even a sampled token is the same,
because its random number depends only on its position. So drafts change the number of passes, and never the answer.
"""

from collections.abc import Mapping, Sequence
from typing import Protocol

import numpy as np

from hw_kernels.errors import UsageError
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.sampling import Sampling
from hw_llm_decode.serving.request import Request
from hw_llm_decode.serving.session import ServingSession

LONGEST_MATCH = 3


class Drafter(Protocol):
    length: int  # the most tokens in a draft

    def propose(self, most: Mapping[Request, int]) -> dict[Request, list[int]]:
        """For each request that is decoding, at most so many guesses at its next tokens."""


def accepted(draft: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """`chosen` has the model's token in the place of each guess, and one more after the last guess.

    A choice counts only if all the guesses before it were right. So even a wrong first guess gives one token.
    """
    wrong = (index for index, guess in enumerate(draft) if guess != chosen[index])
    return list(chosen[: next(wrong, len(draft)) + 1])


class Lookup:
    """A text that rewrites or quotes its prompt repeats it. So guess what came after the same last tokens before."""

    length = 8

    def propose(self, most: Mapping[Request, int]) -> dict[Request, list[int]]:
        return {request: continuation(request.tokens, count) for request, count in most.items()}


def continuation(tokens: Sequence[int], count: int) -> list[int]:
    """What follows the latest of the longest earlier matches with the last tokens."""
    text = np.asarray(tokens)
    ends = np.flatnonzero(text[:-1] == text[-1])
    for back in range(1, min(LONGEST_MATCH, len(text))):
        if not len(longer := ends[(ends >= back) & (text[ends - back] == text[-1 - back])]):
            break
        ends = longer
    return list(tokens[ends[-1] + 1 :][:count]) if len(ends) else []


class SmallerModel:
    """A smaller model with the same tokenizer writes the drafts, in a session of its own."""

    length = 4

    def __init__(self, small: LanguageModel, large: LanguageModel, seats: int, sampling: Sampling) -> None:
        ours, theirs = small.checkpoint, large.checkpoint
        same_size = len(small.decoder.table) == len(large.decoder.table)
        if not (same_size and (ours.random or ours.tokenizer.get_vocab() == theirs.tokenizer.get_vocab())):
            raise UsageError(f"{ours.name} cannot write drafts for {theirs.name}, because their vocabularies differ")
        self.session, self.seats = ServingSession(small, seats, sampling), dict[Request, int]()

    def propose(self, most: Mapping[Request, int]) -> dict[Request, list[int]]:
        session, context = self.session, self.session.decoder.context
        most = {request: min(count, context - len(request.tokens)) for request, count in most.items()}
        for request in self.seats.keys() - most.keys():
            session.release(self.seats.pop(request))
        if not (wanted := {request: count for request, count in most.items() if count > 0}):
            return {}

        for request in wanted:
            if request not in self.seats:
                self.seats[request] = session.admit()
            seat = self.seats[request]  # its last guesses may have been wrong
            session.rewind(seat, max(0, session.lengths[seat] - (len(request.tokens) - 1)))
        seats = {self.seats[request]: request for request in wanted}
        latest = session.read({seat: request.tokens[session.lengths[seat] :] for seat, request in seats.items()})

        drafts: dict[Request, list[int]] = {request: [] for request in wanted}
        while latest := {seat: token for seat, token in latest.items() if token >= 0}:
            for seat, token in latest.items():
                drafts[seats[seat]].append(token)
            more = {seat: token for seat, token in latest.items() if len(drafts[seats[seat]]) < wanted[seats[seat]]}
            latest = session.decode(more) if more else {}
        return drafts
