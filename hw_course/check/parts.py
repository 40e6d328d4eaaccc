"""For a layer: find the first part that was given a wrong input, by comparing its calls with the reference's."""

from contextlib import suppress
from functools import partial
from typing import Any

import torch

from hw_course.cases import TABLE
from hw_course.cases.judge import bound, copies
from hw_course.check.attempt import Attempts, Question
from hw_course.check.reply import Reply
from scratch_reference import OPS, Op, parts_of


def first_wrong_part(attempts: Attempts, question: Question) -> Reply:
    """This runs in the child. It gives a sentence as `evidence["part"]`."""
    ours, theirs = (calls_of(layer, question) for layer in (OPS[question.op], attempts.code))
    found = []
    for part, given in theirs:
        same_part = (wanted for name, wanted in ours if name == part)
        wrong = ([f"`{key}`" for key in wanted if differ(given[key], wanted[key])] for wanted in same_part)
        if fewest := min(wrong, key=len, default=None):
            found.append(f"The first part with a wrong input is `{part}`: check its {' and '.join(fewest)}.")
    found += [f"Your layer never calls `{part}`." for part, _ in ours if part not in dict(theirs)]
    return Reply(evidence={"part": found[:1]})


def calls_of(layer: Op, question: Question) -> list[tuple[str, dict[str, Any]]]:
    def call(part: str, /, *args: Any, **kwargs: Any) -> Any:
        calls.append((part, TABLE[part].named(copies(TABLE[part].positional(*args, **kwargs)))))
        return bound(part)(*args, **kwargs)

    calls: list[tuple[str, dict[str, Any]]] = []
    with suppress(Exception):  # the verdict already has the error, and the calls before it are still useful
        layer(*question.arguments(), **{part: partial(call, part) for part in parts_of(layer)})
    return calls


def differ(given: Any, wanted: Any) -> bool:
    """The shapes do not count, because a layer is free to squeeze or flatten a tensor."""
    if not (torch.is_tensor(given) and torch.is_tensor(wanted)):
        return torch.is_tensor(given) or torch.is_tensor(wanted) or given != wanted
    given, wanted = given.double().flatten(), wanted.double().flatten()
    return len(given) != len(wanted) or not torch.allclose(given, wanted, rtol=1e-3, atol=1e-5, equal_nan=True)
