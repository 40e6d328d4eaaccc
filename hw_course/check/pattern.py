"""Say in words where the results are wrong. These sentences are only observations, so they need no known mistake."""

from collections.abc import Iterator, Sequence

import torch

from hw_course.check.marking import Marked
from hw_course.check.tilings import SMALLEST


def pattern_of(first: Marked, marks: Sequence[Marked]) -> Iterator[str]:
    """`first` is the smallest case that failed. `marks` are all the cases that ran with it."""
    tile, fault = min(first.reply.evidence.get("blocks") or [SMALLEST]), first.reply.fault
    if has_wrong_values := not (fault or first.misfit or first.right):
        yield from in_the_output(first, tile)
    if len({each.right for each in marks}) == 2:
        features = {each: features_of(each, tile) for each in marks}
        exact = (name for name in features[first] if all(features[x].get(name, False) != x.right for x in marks))
        yield from [f"The cases that fail are exactly those with {name}." for name in exact][:1]
    is_about_addresses = (fault and fault.kind != "error") or (has_wrong_values and first.unwritten.any())
    if is_about_addresses and any(each.question.case.ragged and not each.right for each in marks):  # its only case
        yield f"`hw explain {first.question.op}` draws what each program reads and writes."


def in_the_output(marked: Marked, tile: int) -> Iterator[str]:
    actual, expected, wrong = (each[marked.first_wrong] for each in (marked.actual, marked.expected, marked.wrong))
    _, axes = marked.question.entry.output(marked.first_wrong, wrong.ndim)
    for number, (axis, size) in enumerate(zip(axes, wrong.shape, strict=True)):
        places = wrong.movedim(number, 0).reshape(size, -1).any(dim=1).nonzero().flatten().tolist()
        is_noun = axis == "batch" or (axis.isidentifier() and axis.endswith("s"))  # and not "K" or "2 × width"
        one = axis.replace("ies", "y").removesuffix("s") if is_noun else "index"
        many, along = (axis, "") if is_noun else ("indices", f" along the axis [{axis}]")
        if places == list(range(tile, size)):
            yield f"Everything after the first tile of {axis} is wrong."
        elif len(places) == 1 < size:
            yield f"Only {one} {places[0]}{along} is wrong."
        elif len(places) < size and places == list(range(places[0], places[-1] + 1)):
            yield f"Only {many} {places[0]} to {places[-1]}{along} are wrong."

    actual, expected = actual.double()[wrong], expected.double()[wrong]
    ratios = actual / expected
    if torch.dist(actual.sort().values, expected.sort().values) < 1e-4 * expected.norm():
        yield "The output has the right values, in the wrong places."
    elif len(ratios) > 2 and ratios[0] != 0 and torch.allclose(ratios, ratios[0], rtol=1e-2, atol=0):
        yield f"Every wrong value is {ratios[0].item():.3g} times the right value."


def features_of(marked: Marked, tile: int) -> dict[str, bool]:
    """What may be special about a case, simplest first."""
    case, arguments = marked.question.case, marked.question.entry.named(marked.arguments)
    found = {"16-bit inputs": marked.question.dtype != torch.float32, "strided inputs": case.strided}
    found |= {f"`{name}`": value is not None and value is not False for name, value in arguments.items()}
    for name, size in ({"width": case.sizes["shape"][-1]} if "shape" in case.sizes else case.sizes).items():
        if type(size) is int:
            found |= {f"{name} above 1": size > 1, f"more than one tile of {name}": size > tile}
            found[f"a last tile of {name} that is not full"] = size % tile != 0
    return found
