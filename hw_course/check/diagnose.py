"""From symptoms to a mistake's name. Where the symptoms do not show one, there is no guess."""

import re
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from hw_course.cases import TABLE
from hw_course.check.attempt import Question
from hw_course.check.marking import Marked
from hw_course.check.suspects import suspects

SOFTMAXES = {"softmax", "route", "attention", "decode_attention", "mla_decode", "sparse_mla_prefill"}
SOFTMAXES |= {"merge_attention", "wide_softmax"}
ERRORS = {  # by what the traceback has in it
    r"^\w+Error: .*power of 2": "arange not a power of two",
    r"^ValueError: .*maximum tensor numel": "block too large",
    r"^ValueError: Value argument cannot be block type": "block stored at one address",
    r"^TypeError: .*no single truth value": "and for &",
    r"^ValueError: Expected dtype \['fp32', 'fp64'\]": "needs fp32",
    r"language/math\.py[\s\S]*^ValueError: .* for triton type u?int": "needs fp32",
    r"language/core\.py.* in __getitem__$": "indexing in a kernel",
    r", in interpret$[\s\S]*^ +\w+\[.*\] *[-+*]?= ": "indexing in a kernel",
    r"\]\(.*\n(.*\n)*TypeError: 'function' object is not subscriptable": "no @triton.jit",
}


class Diagnosis(NamedTuple):
    mistake: str
    detail: str | None = None  # a line, or an argument


def breach_in(marked: Marked) -> tuple[str, str] | None:
    """A way round the work, and what was seen of it. These fail an op even where its values are right."""
    answer = marked.answer
    if answer.breach:
        mistake, seen = answer.breach
        is_decoy = mistake == "calls torch" and answer.launches and not answer.from_kernels
        return "decoy kernel" if is_decoy else mistake, seen
    if answer.fault:
        return None
    if not answer.launches:
        return "cached result" if answer.repeats_itself else "no launch", "No kernel was launched"
    if not answer.from_kernels and marked.right:
        return "decoy kernel", "No kernel both read an input and wrote this output"
    if marked.question.dtype == torch.float32 and (line := answer.evidence.get("narrowing")):
        mistake = "16-bit accumulator" if answer.evidence.get("narrow_sum") else "lower precision"
        return mistake, f"{line}: fp32 is rounded to 16 bits"
    return None


def diagnose(marks: Sequence[Marked], ask: Callable[[Question], Marked]) -> Diagnosis | None:
    """`marks` are all the cases, smallest first; `ask` runs one more."""
    failed, passed = [each for each in marks if not each.right], [each for each in marks if each.right]
    first = failed[0]
    question, answer = first.question, first.answer
    if answer.fault and answer.fault[0] == "died":
        return None
    if (earlier := marks[: marks.index(first)]) and not ask(earlier[-1].question).right:
        return Diagnosis("right only at first")
    if all(each.question.case.strided for each in failed):
        return Diagnosis("contiguity assumed")
    if answer.fault:
        found = from_fault(first)
    elif question.case.reveals and all(each.question.case is question.case for each in failed):
        found = Diagnosis(question.case.reveals)
    elif first.misfit:
        found = None
    elif (line := answer.evidence.get("load_without_other")) and ask(question._replace(poison=False)).right:
        found = Diagnosis("load without other", line)
    else:
        found = from_gaps(first, passed) or from_values(first) or from_pattern(first, failed)
    if found is None and all(each.question.case.name == "fresh shape" for each in failed):
        return Diagnosis("hard-coded shape")
    return found


def from_fault(first: Marked) -> Diagnosis | None:
    kind, text = first.answer.fault or ("", "")
    if kind == "race":
        left_out = first.answer.evidence["same_addresses"] and any(x.any() for x in first.answer.unwritten)
        return Diagnosis("no program offset" if left_out else "race")
    if kind in ("load", "store"):
        before_the_start = first.question.case.name != "tiny" and "offset -" in text
        return Diagnosis(f"no {kind} mask") if first.answer.unmasked or before_the_start else None
    return from_error(first)


def from_error(first: Marked) -> Diagnosis | None:
    reason, _, line = first.symptom().partition(", in `")
    trace = first.answer.traceback or ""
    if ", in interpret\n" in trace and re.search(r"\btorch\.", line):
        return Diagnosis("torch in a kernel")
    for name, value in zip(TABLE[first.question.op].parameters, first.arguments, strict=False):
        if value is None and "NoneType" in reason and name in line:
            return Diagnosis("None not tested", f"`{name}`")
    return next((Diagnosis(mistake) for sign, mistake in ERRORS.items() if re.search(sign, trace, re.MULTILINE)), None)


def from_gaps(first: Marked, passed: Sequence[Marked]) -> Diagnosis | None:
    """What the outputs that were never written have in common."""
    unwritten, evidence = first.unwritten, first.answer.evidence
    if not unwritten.any():
        return None
    if evidence.get("same_addresses"):
        return Diagnosis("no program offset")
    if evidence.get("empty_grid"):
        return Diagnosis("grid rounded down")
    if not evidence.get("any_store", True):
        return Diagnosis("stores nothing")

    rows = unwritten.reshape(-1, unwritten.shape[-1])
    written = int((~rows).any(dim=0).sum())
    wider_passed = any(each.actual[0].shape[-1] > written for each in passed)
    blocks = evidence.get("blocks", ())
    if written in blocks and written < rows.shape[1] and rows[:, written:].all() and not wider_passed:
        return Diagnosis("row wider than BLOCK")
    whole_tiles_passed = len({each.question.case.name for each in passed}) > 1
    for short in short_axes(unwritten):
        if whole_tiles_passed and all(any(done == size - size % block for block in blocks) for size, done in short):
            return Diagnosis("grid rounded down")
        # Programs that start one element apart reach this far between them.
        if all(any(done == block + (size - 1) // block for block in blocks) for size, done in short):
            return Diagnosis("program id not scaled")
    return None


def short_axes(unwritten: Tensor) -> Iterator[list[tuple[int, int]]]:
    """If just the first corner was written: each axis that it falls short on, as its size and how much was done.

    A kernel may take the output as it is, as rows, or as one line, so each is tried.
    """
    for written in (~unwritten, ~unwritten.reshape(-1, unwritten.shape[-1]), ~unwritten.flatten()):
        if written.any():
            corner = torch.Size((written.nonzero().amax(dim=0) + 1).tolist())
            if corner.numel() == written.sum():
                yield [(size, done) for size, done in zip(written.shape, corner, strict=True) if done < size]


def from_values(first: Marked) -> Diagnosis | None:
    for suspect, outputs in suspects(first.question.op, first.arguments, first.answer.evidence.get("blocks", ())):
        covers_the_fault = len(outputs) > first.first_wrong
        if covers_the_fault and not any(wrong.any() for wrong in first.differences(first.settled(outputs))):
            return Diagnosis(*suspect.split(":"))
    return None


def from_pattern(first: Marked, failed: Sequence[Marked]) -> Diagnosis | None:
    """What the kind of case that fails says, when no suspect's values match."""
    case, output = first.question.case, first.actual[0]
    if first.question.op in SOFTMAXES and first.not_finite.any():
        if case.name in ("large values", "very negative"):
            return Diagnosis("no max subtracted")
        if any(words in case.name for words in ("masked", "no key", "empty cache", "several queries")):
            return Diagnosis("-inf minus -inf")
    fp32_passes = all(each.question.dtype != torch.float32 for each in failed)
    if fp32_passes and (line := first.answer.evidence.get("narrow_sum")):
        return Diagnosis("16-bit accumulator", line)
    if first.question.op == "argmax" and case.name == "ties" and bool((output > first.expected[0]).any()):
        return Diagnosis("tie to the higher index")
    is_constant = output.numel() > 1 and bool((output == output.flatten()[0]).all()) and not first.unwritten.any()
    if is_constant or torch.equal(output.double(), first.arguments[0].double()):
        return Diagnosis("constant output")
    return None
