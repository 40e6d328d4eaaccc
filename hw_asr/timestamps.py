"""Whisper's timestamps, which let it transcribe audio that is longer than its window.

With timestamps, Whisper writes segments: a start time, some words, and an end time. If a sentence runs past the end of
the window, Whisper writes only its start time. The next window then begins there, so no word is cut in two.

    <0.00> He could wait no longer. <2.10> <2.10> He set off. <3.64> <3.64>
"""

from collections.abc import Sequence

import torch
from torch import Tensor

from hw_asr.mel import HOP

TICK = 2 * HOP  # samples from one timestamp to the next: 20 ms
LEAST_ADVANCE = 50 * TICK  # so that a confused model cannot crawl through a recording
SHORT_REST = 200 * TICK  # if Whisper stops more than 4 s before the end of a window, it may have missed some speech


class Timestamps:
    """The rules that keep a session's timestamps in pairs and in order. Their state is on the device, for a graph.

    The vocabulary has the words first, then the `end` token and the prompt's tokens, and from `zero` on the times.
    """

    def __init__(self, seats: int, vocabulary: int, end: int, zero: int, device: torch.device) -> None:
        self.zero, self.tokens = zero, torch.arange(vocabulary, device=device)
        self.is_word, self.is_time = self.tokens < end, self.tokens >= zero
        self.never = (self.tokens > end) & ~self.is_time
        self.latest = torch.zeros(seats, 1, dtype=torch.int64, device=device)  # the last time that was written
        self.in_segment = torch.zeros(seats, 1, dtype=torch.bool, device=device)

    def first(self, logits: Tensor, latest_start: int) -> Tensor:
        """The logits for a window's first token, which must be a time of at most `latest_start` ticks."""
        self.in_segment.zero_()
        return logits.where(self.is_time & (self.tokens <= self.zero + latest_start), -torch.inf)

    def after(self, previous: Tensor, logits: Tensor) -> Tensor:
        """previous [seats, 1], logits [seats, vocabulary] -> the logits, with −inf for each forbidden token"""
        was_time = previous >= self.zero
        self.latest.copy_(previous.where(was_time, self.latest))
        self.in_segment ^= was_time

        # A segment has at least one word, and it ends after it starts. There are no words between two segments.
        wrong_time = (was_time & self.in_segment) | (self.tokens < self.latest + self.in_segment)
        wrong = (self.is_time & wrong_time) | (self.is_word & ~self.in_segment) | self.never
        others, times = logits.masked_fill(wrong, -torch.inf).tensor_split([self.zero], dim=1)

        # Neighbouring times share their probability. So write a time if all times together beat the best word.
        time_wins = times.logsumexp(dim=1, keepdim=True) > others.amax(dim=1, keepdim=True)
        return torch.cat([others.masked_fill(time_wins, -torch.inf), times], dim=1)


def finished_part(ids: Sequence[int], zero: int, window: int) -> tuple[list[int], int]:
    """The words of a window's finished segments, and the sample at which the next window starts."""
    times = [index for index, token in enumerate(ids) if token >= zero]
    ends = times[1::2]
    covered = (ids[ends[-1]] - zero) * TICK if ends else 0
    is_unfinished = len(times) % 2 == 1
    if covered >= LEAST_ADVANCE and (is_unfinished or window - covered > SHORT_REST):
        return [token for token in ids[: ends[-1]] if token < zero], covered
    return [token for token in ids if token < zero], window
