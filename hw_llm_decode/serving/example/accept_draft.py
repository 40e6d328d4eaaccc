"""Accepting a draft: keep the guesses that the model would have chosen itself.

The model has read the request's last token and all the guesses in one pass, and has chosen a token after each of them.
So chosen[i] is the model's own token for the place of draft[i], and `chosen` has one more token after the last guess.

The lesson is hw_course/lessons/serving/4-drafts.md.
"""

from collections.abc import Sequence


def accept_draft(draft: Sequence[int], chosen: Sequence[int]) -> list[int]:
    """The tokens that the request gains from this pass."""
    # SOLUTION: a choice of the model counts only if all the guesses before it were right. Return all such choices.
    right = 0
    while right < len(draft) and draft[right] == chosen[right]:
        right += 1
    return list(chosen[: right + 1])
    # END SOLUTION
