"""Speculative decoding: guess the next few tokens cheaply, and check all the guesses in one pass of the model.

A decode step spends its time reading the weights, so a pass over five tokens costs little more than a pass over one.
The model chooses a token after each guess exactly as it would have without guesses. Even a sampled token is the same,
because its random number depends only on its position. So drafts change the number of passes, and never the answer.
"""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Protocol

import numpy as np

from hw_kernels.errors import UsageError
from hw_llm_decode.generate import LanguageModel
from hw_llm_decode.pages import pages_for
from hw_llm_decode.sampling import Sampling
from hw_llm_decode.serving.policies import Policies
from hw_llm_decode.serving.request import Request
from hw_llm_decode.serving.rules import BrokenRule
from hw_llm_decode.serving.scheduler import Scheduler
from hw_llm_decode.serving.session import NO_TOKEN, ServingSession

LONGEST_MATCH = 3


class Drafter(Protocol):
    length: int  # the most tokens in a draft

    def propose(self, most: Mapping[Request, int]) -> dict[Request, list[int]]:
        """For each request that is decoding, at most so many guesses at its next tokens."""


def accepted(draft: Sequence[int], chosen: Sequence[int], policies: Policies | None = None) -> list[int]:
    """The tokens that the policy `accept_draft` keeps. A result that would change the answer is refused."""
    tokens = (policies or Policies()).accept_draft(list(draft), list(chosen))
    count = len(tokens) if isinstance(tokens, list) else 0
    if not count or tokens != list(chosen[:count]) or tokens[:-1] != list(draft[: count - 1]):
        raise BrokenRule("accept_draft", f"it gave {tokens} for the draft {draft}, where the model chose {chosen}")
    return tokens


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
    """A smaller model with the same tokenizer writes the drafts, in a session of its own.

    It keeps to the server's limits on a chunk and on pages. A request gets no draft until this model has read its text.
    """

    length = 4

    def __init__(self, small: LanguageModel, large: LanguageModel, scheduler: Scheduler, sampling: Sampling) -> None:
        ours, theirs = small.checkpoint, large.checkpoint
        same_size = len(small.decoder.table) == len(large.decoder.table)
        if not (same_size and (ours.random or ours.tokenizer.get_vocab() == theirs.tokenizer.get_vocab())):
            raise UsageError(f"{ours.name} cannot write drafts for {theirs.name}, because their vocabularies differ")
        self.session, self.limits = ServingSession(small, scheduler.session.batch, sampling), scheduler
        self.seats: dict[Request, int] = {}

    def propose(self, most: Mapping[Request, int]) -> dict[Request, list[int]]:
        self._seat(list(most))
        requests = {seat: request for request, seat in self.seats.items()}
        drafts: dict[Request, list[int]] = {request: [] for request in self.seats}
        latest = self._catch_up()
        while latest := {seat: token for seat, token in latest.items() if token != NO_TOKEN and most[requests[seat]]}:
            for seat, token in latest.items():
                drafts[requests[seat]].append(token)
            more = {seat: token for seat, token in latest.items() if len(drafts[requests[seat]]) < most[requests[seat]]}
            latest = {seat: token for seat, (token,) in self.session.decode(more)().items()} if more else {}
        return drafts

    def _seat(self, decoding: list[Request]) -> None:
        """Give seats to the oldest requests that fit, and take the seats of all others."""
        fitting = [each for each in decoding if len(each.tokens) + self.length <= self.session.decoder.context]
        pages = accumulate(pages_for(len(each.tokens) + self.length) for each in fitting)
        chosen = [each for each, total in zip(fitting, pages, strict=True) if total <= self.limits.most_pages]
        for request in self.seats.keys() - chosen:
            self.session.release(self.seats.pop(request))
        self.seats = {each: self.seats[each] if each in self.seats else self.session.admit() for each in chosen}

    def _catch_up(self) -> dict[int, int]:
        """Read the tokens that are new to this model. Returns the first guess of each seat that has read them all."""
        session, chunks, ready, room = self.session, {}, [], self.limits.chunk
        for request, seat in self.seats.items():
            session.rewind(seat, max(0, session.lengths[seat] - len(request.tokens) + 1))  # forgets wrong guesses
            unread = request.tokens[session.lengths[seat] :]
            chunks[seat] = unread[: max(room, 2)]  # a request that is up to date has one or two new tokens
            room -= len(chunks[seat])
            ready += [seat] if chunks[seat] == unread else []
        guesses = session.read(chunks, ready, {})() if chunks else {}
        return {seat: guesses[seat][0] for seat in ready}
