"""A speech model that hears noise may repeat a phrase until its context is full. Find such a loop, and remove it.

People repeat themselves too. So repeats count as a loop only when there is more text than the audio could hold.
"""

from collections.abc import Sequence

from hw_asr.audio import SAMPLE_RATE

TOKENS_PER_SECOND = 7  # about twice the rate of ordinary English speech
LEAST_TOKENS = 64  # a shorter text is never a loop
REPEATS, LONGEST_PHRASE = 4, 64


def start_of_loop(ids: Sequence[int], samples: int) -> int | None:
    """If the tokens end in a loop, the index at which its phrase is first repeated."""
    if len(ids) < max(LEAST_TOKENS, TOKENS_PER_SECOND * samples / SAMPLE_RATE):
        return None
    for period in range(1, LONGEST_PHRASE + 1):
        start = len(ids)
        while start > period and ids[start - 1] == ids[start - 1 - period]:
            start -= 1
        if len(ids) - start >= max(LEAST_TOKENS // 2, (REPEATS - 1) * period):
            return start
    return None
