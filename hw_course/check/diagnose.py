"""Name the likely mistake behind a failure. If the symptoms show no known mistake, nothing is guessed."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from hw_course.cases.mistakes.any_op import exchanged_axes, ignored_arguments
from hw_course.check.attempt import Question
from hw_course.check.marking import Marked
from hw_course.check.mistakes import Mistake, Mistakes, likely_mistake
from hw_course.check.reply import Violation

Ask = Callable[[Question], Marked]


def violation_in(marked: Marked) -> Violation | None:
    """The launcher rule that was broken. The student's process notes most violations; the others show in its reply."""
    reply = marked.reply
    if reply.violation:
        is_decoy = reply.violation.mistake == "calls torch" and reply.launches and not reply.from_kernels
        return Violation("decoy kernel", reply.violation.seen) if is_decoy else reply.violation
    if reply.fault:
        return None
    if not reply.launches:
        return Violation("cached result" if reply.repeats_itself else "no launch", "No kernel was launched")
    if not reply.from_kernels and marked.right:
        return Violation("decoy kernel", "No kernel both read an input and wrote this output")
    if marked.question.dtype == torch.float32 and (line := reply.evidence.get("narrowing")):
        mistake = "16-bit accumulator" if reply.evidence.get("narrow_sum") else "lower precision"
        return Violation(mistake, f"{line}: fp32 is rounded to 16 bits")
    return None


@dataclass(frozen=True)
class Symptoms:
    first: Marked  # the smallest case that failed
    failed: Sequence[Marked]
    passed: Sequence[Marked]
    earlier: Sequence[Marked]  # the cases before `first`
    ask: Ask  # runs one more case


def diagnose(marks: Sequence[Marked], ask: Ask) -> Mistake | None:
    """`marks` are all the cases, smallest first."""
    failed, passed = [each for each in marks if not each.right], [each for each in marks if each.right]
    first = failed[0]
    if first.reply.died:
        return None
    if first.reply.fault:
        finders = [from_fault]
    elif first.misfit:
        finders = [from_case]
    else:
        finders = [from_case, from_gaps, from_values, from_pattern]
    symptoms = Symptoms(first, failed, passed, marks[: marks.index(first)], ask)
    return likely_mistake([from_other_cases, *finders, from_fresh_shape], symptoms)


def from_other_cases(symptoms: Symptoms) -> Mistakes:
    if symptoms.earlier:
        yield Mistake("right only at first", not symptoms.ask(symptoms.earlier[-1].question).right)
    if symptoms.passed and all(each.question.case.strided for each in symptoms.failed):
        # Make one input strided at a time. If a contiguous tensor is then overrun, it was given that input's stride.
        tensors = (index for index, x in enumerate(symptoms.first.arguments) if isinstance(x, Tensor))
        faults = (symptoms.ask(replace(symptoms.first.question, only_strided=index)).reply.fault for index in tensors)
        overruns = [fault.contiguous for fault in faults if fault and fault.kind in ("load", "store")]
        yield Mistake("stride of another tensor", any(overruns))
        yield Mistake("contiguity assumed", bool(overruns))


def from_case(symptoms: Symptoms) -> Mistakes:
    case = symptoms.first.question.case
    if case.reveals:
        yield Mistake(case.reveals, all(each.question.case is case for each in symptoms.failed))


def from_fresh_shape(symptoms: Symptoms) -> Mistakes:
    yield Mistake("hard-coded shape", all(each.question.case.fresh for each in symptoms.failed))


def from_fault(symptoms: Symptoms) -> Mistakes:
    first, question, reply = symptoms.first, symptoms.first.question, symptoms.first.reply
    fault = reply.fault
    assert fault
    if fault.kind == "race":
        yield Mistake("no program offset", reply.evidence["same_addresses"] and any(x.any() for x in reply.unwritten))
        yield Mistake("race")
    elif fault.kind in ("load", "store"):
        yield Mistake(f"no {fault.kind} mask", fault.unmasked)
    else:
        for name, value in question.entry.named(first.arguments).items():
            is_used = "NoneType" in fault.reason and name in fault.line
            yield Mistake("None not tested", value is None and is_used, f"`{name}`")
        if fault.mistake:
            yield Mistake(fault.mistake)


def from_gaps(symptoms: Symptoms) -> Mistakes:
    """Mistakes that leave lanes unloaded, or outputs unwritten."""
    first, evidence = symptoms.first, symptoms.first.reply.evidence
    if line := evidence.get("load_without_other"):
        yield Mistake("load without other", symptoms.ask(replace(first.question, poison=False)).right, line)
    unwritten, blocks = first.unwritten, evidence.get("blocks", ())
    if not unwritten.any():
        return
    yield Mistake("no program offset", bool(evidence.get("same_addresses")))
    yield Mistake("grid rounded down", bool(evidence.get("empty_grid")))
    yield Mistake("stores nothing", not evidence.get("any_store", True))

    rows = unwritten.reshape(-1, unwritten.shape[-1])
    written = int((~rows).any(dim=0).sum())
    if written in blocks and written < rows.shape[1] and rows[:, written:].all():
        yield Mistake("row wider than BLOCK", all(each.actual[0].shape[-1] <= written for each in symptoms.passed))


def from_values(symptoms: Symptoms) -> Mistakes:
    """First the op's own likely mistakes, and then the mistakes that any op may have."""
    call = symptoms.first.wrong_call()
    for finder in (*call.entry.mistakes, ignored_arguments, exchanged_axes):
        yield from finder(call)


def from_pattern(symptoms: Symptoms) -> Mistakes:
    first, output = symptoms.first, symptoms.first.actual[0]
    if line := first.reply.evidence.get("narrow_sum"):
        yield Mistake("16-bit accumulator", all(each.question.dtype != torch.float32 for each in symptoms.failed), line)
    is_constant = output.numel() > 1 and bool((output == output.flatten()[0]).all()) and not first.unwritten.any()
    ignores_input = is_constant or torch.equal(output.double(), first.arguments[0].double())
    yield Mistake("constant output", ignores_input and len(symptoms.failed) > len(symptoms.passed))
